pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
find_package(Threads REQUIRED)

add_folder(commands burpmq conf PkgConfig::archive PkgConfig::microhttpd Threads::Threads)
file(GLOB parts CONFIGURE_DEPENDS */*.c */*.S)
target_sources(commands PRIVATE ${parts})
set_source_files_properties(report/style.S PROPERTIES
  COMPILE_DEFINITIONS STYLE_PATH="${CMAKE_CURRENT_SOURCE_DIR}/report/style.css"
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/report/style.css)

add_executable(cli main.c)
target_link_libraries(cli PRIVATE commands)
set_target_properties(cli PROPERTIES OUTPUT_NAME burpmq)
install(TARGETS cli COMPONENT programs)
