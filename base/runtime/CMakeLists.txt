# For the programs alone: it logs, and aborts when memory runs out.
add_folder(runtime base PkgConfig::zmq PkgConfig::czmq PkgConfig::yajl)
