set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(load load.c)
target_link_libraries(load PRIVATE burpmq conf)

add_executable(bare_relay bare_relay.c)
target_link_libraries(bare_relay PRIVATE conf)
