add_subdirectory(lib)
add_subdirectory(cli)
add_subdirectory(gateway)
