add_folder(broker conf)

add_executable(burpmq-broker main.c)
target_link_libraries(burpmq-broker PRIVATE broker)
install(TARGETS burpmq-broker COMPONENT programs)
