# For the programs alone: it logs, and aborts when memory runs out.
add_folder(runtime base Threads::Threads PkgConfig::zmq PkgConfig::czmq PkgConfig::yajl)

# glibc has had closefrom since 2.34, and musl lacks it.
include(CheckFunctionExists)
check_function_exists(closefrom HAVE_CLOSEFROM)
if(NOT HAVE_CLOSEFROM)
  pkg_check_modules(bsd REQUIRED IMPORTED_TARGET libbsd)
  target_link_libraries(runtime PRIVATE PkgConfig::bsd)
  target_compile_definitions(runtime PRIVATE CLOSEFROM_IN_LIBBSD)
endif()
