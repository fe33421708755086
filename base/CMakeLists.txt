# libburpmq uses this, so it has no global state, prints nothing and never aborts.
add_folder(base PkgConfig::sodium ${INIPARSER_LIBRARY})
target_include_directories(base SYSTEM PRIVATE ${INIPARSER_INCLUDE_DIR})

add_subdirectory(runtime)
