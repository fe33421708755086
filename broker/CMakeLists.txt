add_library(broker STATIC access.c broker.c census.c door.c ledger.c peer.c relay.c servers.c
  unsent.c ward.c)
target_link_libraries(broker PUBLIC common)

add_executable(burpmq-broker main.c)
target_link_libraries(burpmq-broker PRIVATE broker)
install(TARGETS burpmq-broker COMPONENT programs)
