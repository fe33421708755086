find_package(OpenSSL REQUIRED)

add_library(gateway STATIC gateway.c legacy.c port.c tls.c visit.c)
target_link_libraries(gateway PUBLIC burpmq common OpenSSL::SSL)

add_executable(burpmq-gateway main.c)
target_link_libraries(burpmq-gateway PRIVATE gateway)
install(TARGETS burpmq-gateway COMPONENT programs)
