#include "base/runtime/listeners.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static int add(listeners_t *listeners, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        listeners->fds[listeners->count++] = fd;
        return 0;
    }
    int error = errno;
    if (fd >= 0)
        close(fd);
    return error;
}

int listeners_open(listeners_t *listeners, const char *host, int64_t port)
{
    *listeners = (listeners_t){0};
    char service[24];
    snprintf(service, sizeof service, "%" PRId64, port);
    struct addrinfo *addresses;
    if (getaddrinfo(*host ? host : NULL, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &addresses) != 0)
        return EADDRNOTAVAIL;
    int error = 0;
    for (const struct addrinfo *address = addresses;
         address && error != EADDRINUSE && listeners->count < LISTENERS_MAX;
         address = address->ai_next)
        error = add(listeners, address);
    freeaddrinfo(addresses);
    if (listeners->count && error != EADDRINUSE)
        return 0;
    listeners_close(listeners);
    return error;
}

void listeners_close(listeners_t *listeners)
{
    while (listeners->count)
        close(listeners->fds[--listeners->count]);
}
