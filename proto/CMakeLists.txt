# libburpmq uses this, so it does not link to the runtime.
add_folder(proto base PkgConfig::zmq PkgConfig::msgpack PkgConfig::zstd Threads::Threads)
