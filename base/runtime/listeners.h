/* Plain TCP sockets that listen. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

enum { LISTENERS_MAX = 8 };

typedef struct {
    int fds[LISTENERS_MAX];
    size_t count;
} listeners_t;

/* One non-blocking socket for each address of `host`, where "" is loopback in IPv6 and IPv4. One
 * will do where this host lacks the others, but not where they are taken. Returns 0, or else errno
 * and no socket. For a name that has no address, that is EADDRNOTAVAIL. */
MUST_CHECK int listeners_open(listeners_t *listeners, const char *host, int64_t port);
void listeners_close(listeners_t *listeners);
