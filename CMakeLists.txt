cmake_minimum_required(VERSION 3.18)
project(burpmq VERSION 0.2.0 LANGUAGES C ASM)

option(BURPMQ_WERROR "Treat warnings as errors" OFF)
option(BURPMQ_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BURPMQ_FUZZ "Build the fuzz targets, with clang's libFuzzer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(CTest)
include(CheckPIESupported)
check_pie_supported(LANGUAGES C)

# The programs find libburpmq under any prefix. /usr needs no help.
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq>=4.3)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive>=3.3)
pkg_check_modules(czmq REQUIRED IMPORTED_TARGET libczmq)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(yajl REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd>=1.4)
# Not with pkg-config: Debian 13's file for msgpack-c has relative paths, which CMake refuses.
find_path(MSGPACK_INCLUDE_DIR msgpack.h REQUIRED)
find_library(MSGPACK_LIBRARY NAMES msgpack-c msgpackc REQUIRED)
find_path(INIPARSER_INCLUDE_DIR iniparser.h PATH_SUFFIXES iniparser REQUIRED)
find_library(INIPARSER_LIBRARY iniparser REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE BURPMQ_VERSION="${PROJECT_VERSION}")
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes
  -Wmissing-prototypes -Wvla -Wno-unused-parameter -Wno-missing-field-initializers
  -fstack-protector-strong $<$<BOOL:${BURPMQ_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed,-z,relro,-z,now,-z,noexecstack)

# The shim is loaded into burp, so it is defined before the sanitizers are turned on.
add_library(shim MODULE worker/burp/shim.c)
target_link_libraries(shim PRIVATE ${CMAKE_DL_LIBS})
target_link_options(shim PRIVATE -s)

if(BURPMQ_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

if(BURPMQ_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# One library for each folder, of all the sources in it. The arguments are what it links to.
function(add_folder name)
  file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
  list(FILTER sources EXCLUDE REGEX "/(main|shim)\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(conf)
add_subdirectory(broker)
add_subdirectory(worker)
add_subdirectory(client)
add_subdirectory(packaging)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
