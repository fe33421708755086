/* How the broker shares out its file descriptors, of which each connection takes one.
 *
 * libzmq accepts every connection while it can. With no descriptor left it retries in a busy loop,
 * and the broker can neither refuse anyone nor read its keys. So the broker refuses connections
 * somewhat before the limit. */
#pragma once

#include "conf/keyring.h"

#define DESCRIPTORS_ADVICE "Raise it with LimitNOFILE= or ulimit -n"

/* RLIMIT_NOFILE. It is read each time, so prlimit can raise it while the broker runs. */
size_t descriptors_limit(void);

/* Whether a key with this role may add to so many welcomed connections. */
bool descriptors_allow(role_t role, size_t connected);

/* Whether so many open sockets, welcomed or not, leave almost none. */
bool descriptors_are_scarce(size_t sockets);
