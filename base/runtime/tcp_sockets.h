/* Plain TCP sockets that listen. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

enum { TCP_SOCKETS_MAX = 8 };

typedef struct {
    int fds[TCP_SOCKETS_MAX];
    size_t count;
} tcp_sockets_t;

/* One non-blocking socket for each address of `host`, where "" is loopback in IPv6 and IPv4. One
 * will do where this host lacks the others, but not where they are taken. Returns 0, or else errno
 * and no socket. For a name that has no address, that is EADDRNOTAVAIL. */
MUST_CHECK int tcp_sockets_listen(tcp_sockets_t *sockets, const char *host, int64_t port);
void tcp_sockets_close(tcp_sockets_t *sockets);
