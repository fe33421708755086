# For the programs alone: it logs, and aborts when memory runs out.
add_folder(runtime base Threads::Threads PkgConfig::zmq PkgConfig::czmq PkgConfig::yajl)
