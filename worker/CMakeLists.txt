add_folder(worker conf PkgConfig::archive PkgConfig::sqlite PkgConfig::zstd)
file(GLOB parts CONFIGURE_DEPENDS */*.c */*.S)
list(FILTER parts EXCLUDE REGEX "/shim\\.c$")
target_sources(worker PRIVATE ${parts})
add_dependencies(worker shim)
set_source_files_properties(burp/shim_image.S PROPERTIES
  COMPILE_DEFINITIONS SHIM_PATH="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libshim.so"
  OBJECT_DEPENDS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libshim.so)

add_executable(burpmq-worker main.c)
target_link_libraries(burpmq-worker PRIVATE worker)
install(TARGETS burpmq-worker COMPONENT programs)
