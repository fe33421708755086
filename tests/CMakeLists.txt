add_subdirectory(bench)
add_subdirectory(fuzz)
add_subdirectory(sim)

add_executable(example ${PROJECT_SOURCE_DIR}/client/lib/example.c)
target_link_libraries(example PRIVATE burpmq)
set_target_properties(example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(cmocka_FOUND)
  add_subdirectory(unit)
else()
  message(STATUS "cmocka is missing, so there are no unit tests")
endif()
