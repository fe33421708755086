#include "base/runtime/tcp_sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static int add(tcp_sockets_t *sockets, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        sockets->fds[sockets->count++] = fd;
        return 0;
    }
    int error = errno;
    if (fd >= 0)
        close(fd);
    return error;
}

int tcp_sockets_listen(tcp_sockets_t *sockets, const char *host, int64_t port)
{
    *sockets = (tcp_sockets_t){0};
    char service[24];
    snprintf(service, sizeof service, "%" PRId64, port);
    struct addrinfo *addresses;
    if (getaddrinfo(*host ? host : NULL, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &addresses) != 0)
        return EADDRNOTAVAIL;
    int error = 0;
    for (const struct addrinfo *address = addresses;
         address && error != EADDRINUSE && sockets->count < TCP_SOCKETS_MAX;
         address = address->ai_next)
        error = add(sockets, address);
    freeaddrinfo(addresses);
    if (sockets->count && error != EADDRINUSE)
        return 0;
    tcp_sockets_close(sockets);
    return error;
}

void tcp_sockets_close(tcp_sockets_t *sockets)
{
    while (sockets->count)
        close(sockets->fds[--sockets->count]);
}
