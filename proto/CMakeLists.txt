# libburpmq uses this, so it does not link to the runtime.
add_folder(proto base PkgConfig::zmq ${MSGPACK_LIBRARY} PkgConfig::zstd Threads::Threads)
target_include_directories(proto SYSTEM PUBLIC ${MSGPACK_INCLUDE_DIR})
