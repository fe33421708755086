find_package(OpenSSL REQUIRED)

add_folder(gateway burpmq conf OpenSSL::SSL)

add_executable(burpmq-gateway main.c)
target_link_libraries(burpmq-gateway PRIVATE gateway)
install(TARGETS burpmq-gateway COMPONENT programs)
