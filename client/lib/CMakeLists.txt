add_library(burpmq SHARED brokers.c call.c handle.c inbox.c session.c)
target_include_directories(burpmq PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(burpmq PRIVATE proto)
target_link_options(burpmq PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/burpmq.map)
# A lookup's thread can outlive its handle, so dlclose must leave the code in place.
target_link_options(burpmq PRIVATE LINKER:-z,nodelete)
set_target_properties(burpmq PROPERTIES VERSION 1.1.0 SOVERSION 1 PUBLIC_HEADER burpmq.h)

file(RELATIVE_PATH PC_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(burpmq.pc.in burpmq.pc @ONLY)

install(TARGETS burpmq
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  PUBLIC_HEADER COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/burpmq.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
