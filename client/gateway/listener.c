#include "client/gateway/listener.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <unistd.h>

#include "base/log.h"

/* With no `bind`, these are the loopback addresses of IPv6 and of IPv4. */
static struct addrinfo *resolve(const settings_t *settings, problem_t *problem)
{
    const char *host = settings->global.bind;
    char port[24];
    snprintf(port, sizeof port, "%" PRId64, settings->global.port);
    struct addrinfo *addresses = NULL;
    int error = getaddrinfo(*host ? host : NULL, port,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (error)
        problem_set(problem, "bind must be an address of this host, not \"%s\": %s", host,
                    gai_strerror(error));
    return addresses;
}

static bool is_loopback(const struct addrinfo *address)
{
    if (address->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address->ai_addr)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address->ai_addr)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
}

bool listeners_check(const settings_t *settings, problem_t *problem)
{
    struct addrinfo *addresses = resolve(settings, problem);
    if (!addresses)
        return false;
    bool local = true;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        local &= is_loopback(address);
    freeaddrinfo(addresses);
    if (strcmp(settings->global.password, PUBLISHED_PASSWORD) != 0)
        return true;
    if (local)
        log_warning("the gateway's password is the published default, so any user of this host can "
                    "ask. Set password in [Global]");
    return local || FAIL(problem,
                         "the gateway will not listen on %s with the published default password. "
                         "Set password in [Global], and in Burp-UI's [Parallel]",
                         settings->global.bind);
}

/* Burp-UI takes a connection that just ends for an empty list. So those accepted here inherit a
 * linger of 0: until a reply is written, closing resets them, even when the gateway is killed. */
static int listen_on(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
         setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                    sizeof(struct linger)) != 0 ||
         bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)) {
        int error = errno;
        close(fd);
        errno = error;
        return -1;
    }
    return fd;
}

bool listeners_open(listeners_t *listeners, const settings_t *settings, problem_t *problem)
{
    struct addrinfo *addresses = resolve(settings, problem);
    if (!addresses)
        return false;
    /* One address will do where the host lacks the others, but not where they are taken. */
    int error = 0;
    for (const struct addrinfo *address = addresses;
         address && error != EADDRINUSE && listeners->count < LISTENERS_MAX;
         address = address->ai_next) {
        int fd = listen_on(address);
        if (fd >= 0)
            listeners->fds[listeners->count++] = fd;
        else
            error = errno;
    }
    freeaddrinfo(addresses);
    if (listeners->count && error != EADDRINUSE)
        return true;
    listeners_close(listeners);
    const char *host = settings->global.bind;
    return FAIL(problem, "the gateway cannot listen on port %" PRId64 " of %s: %s. %s",
                settings->global.port, *host ? host : "loopback", strerror(error),
                error == EADDRINUSE ? "Is bui-monitor still running? Stop it, or change port"
                : strchr(host, ':') ? "Does this host have IPv6? Change bind, to 127.0.0.1 perhaps"
                                    : "Check bind and port");
}

void listeners_close(listeners_t *listeners)
{
    while (listeners->count)
        close(listeners->fds[--listeners->count]);
}
