add_library(worker STATIC
  blob.c browse_guard.c caller.c child.c dispatch.c file_index.c file_reader.c file_record.c
  framing.c indexer.c job.c memory.c outline.c pool.c queue.c recall.c roster.c service.c
  shim_image.S topic.c uplink.c)
target_link_libraries(worker PUBLIC common)
add_dependencies(worker shim)
set_source_files_properties(shim_image.S PROPERTIES
  COMPILE_DEFINITIONS SHIM_PATH="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libshim.so"
  OBJECT_DEPENDS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libshim.so)

add_executable(burpmq-worker main.c)
target_link_libraries(burpmq-worker PRIVATE worker)
install(TARGETS burpmq-worker COMPONENT programs)
