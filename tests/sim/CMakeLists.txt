set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(fakes OBJECT fakes.c)
target_compile_options(fakes PRIVATE -UNDEBUG)
target_link_libraries(fakes PUBLIC worker)

add_library(simulation OBJECT callers.c children.c main.c model.c)
target_link_libraries(simulation PUBLIC worker)

add_executable(simulate)
target_link_libraries(simulate PRIVATE simulation fakes)
add_test(NAME simulation_1 COMMAND simulate 1000 1)
add_test(NAME simulation_2 COMMAND simulate 1000 1001)

# Builds the simulation with one fault put into a copy of a source file. Its test passes only if the
# simulation then reports that promise as broken.
function(add_fault name promise file right wrong)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} source)
  string(REPLACE "${right}" "${wrong}" faulty "${source}")
  if(faulty STREQUAL source)
    message(FATAL_ERROR "The fault ${name} needs \"${right}\" in ${file}")
  endif()
  file(GENERATE OUTPUT ${name}.c CONTENT "${faulty}")
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_compile_options(${name} PRIVATE -w)
  target_link_libraries(${name} PRIVATE simulation fakes)
  add_test(NAME simulation_catches_${name} COMMAND ${name} 1000)
  set_tests_properties(simulation_catches_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "Broken promise: ${promise}")
endfunction()

add_fault(joining_an_old_attempt Fresh worker/fetch/fetch.c
  "attempt->asked_at >= waiter->not_before" "true")
add_fault(trusting_a_new_primary Fresh worker/fetch/rows.c
  "old && !bytes_equal(backups_of(old), backups_of(row))" "false")
add_fault(ignoring_a_reused_number Exact worker/cache/lookup.c
  "backup->timestamp != part->timestamp" "false")
add_fault(losing_a_streams_credit Answered worker/session/request.c
  "request->state == REQUEST_PAUSED &&" "false &&")
