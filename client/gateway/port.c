#include "client/gateway/port.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>

#include "base/runtime/log.h"

static bool is_loopback(const struct addrinfo *address)
{
    if (address->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address->ai_addr)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address->ai_addr)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
}

bool port_check(const settings_t *settings, problem_t *problem)
{
    const char *host = settings->global.bind;
    struct addrinfo *addresses;
    int error = getaddrinfo(*host ? host : NULL, "0", &(struct addrinfo){0}, &addresses);
    if (error)
        return FAIL(problem, "bind must be an address of this host, not \"%s\": %s", host,
                    gai_strerror(error));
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
                         host);
}

bool port_open(tcp_sockets_t *listeners, const settings_t *settings, problem_t *problem)
{
    const char *host = settings->global.bind;
    int error = tcp_sockets_listen(listeners, host, settings->global.port);
    /* Burp-UI takes a connection that just ends for an empty list. So accepted sockets inherit a
     * linger of 0: until the reply is written, closing resets them, even if the gateway is killed.
     */
    for (size_t i = 0; i < listeners->count; i++)
        setsockopt(listeners->fds[i], SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    if (!error)
        return true;
    return FAIL(problem, "the gateway cannot listen on port %" PRId64 " of %s: %s. %s",
                settings->global.port, *host ? host : "loopback", strerror(error),
                error == EADDRINUSE ? "Is bui-monitor still running? Stop it, or change port"
                : strchr(host, ':') ? "Does this host have IPv6? Change bind, to 127.0.0.1 perhaps"
                                    : "Check bind and port");
}
