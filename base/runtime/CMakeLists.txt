# For the programs alone: it logs, and aborts when memory runs out.
find_package(Threads REQUIRED)

add_folder(runtime base Threads::Threads PkgConfig::zmq PkgConfig::czmq PkgConfig::yajl)
