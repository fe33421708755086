#include "client/gateway/gateway.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "client/gateway/connection.h"
#include "client/gateway/port.h"

enum {
    BATCH = 64,
    OVER_LIMIT_MAX = 64, /* callers past max_callers that are told so; others are just closed */
};

struct gateway {
    const settings_t *settings;
    burpmq_t *mq;
    SSL_CTX *tls;
    tcp_sockets_t listeners;
    /* Sockets are in an epoll of their own, since zloop rebuilds its set for each that comes or
     * goes. They are edge-triggered, and a listener's pointer is NULL. */
    int epoll;
    watch_t *watches[2];
    TAILQ_HEAD(, connection) connections;
    size_t count;
    size_t unread; /* the bytes of the connections' replies */
    nanos_t warned_at;
};

static void end(gateway_t *gateway, connection_t *connection)
{
    TAILQ_REMOVE(&gateway->connections, connection, in_gateway);
    gateway->count--;
    gateway->unread -= connection->reply.size;
    connection_destroy(&connection);
}

static void answer(gateway_t *gateway, connection_t *connection, bytes_t reply, nanos_t now)
{
    gateway->unread += reply.size;
    connection_answer(connection, reply, now);
    connection_advance(connection, gateway->settings, now);
    if (connection->state == CONNECTION_OVER)
        end(gateway, connection);
}

/* Returns false if the gateway answers this kind of request itself. */
static bool ask_broker(gateway_t *gateway, connection_t *connection)
{
    const legacy_request_t *request = &connection->request;
    if (request->kind < LEGACY_QUERY || request->kind > LEGACY_STATISTICS)
        return false;
    const char *server = gateway->settings->gateway.server;
    burpmq_set_server(gateway->mq, *server ? server : NULL);
    burpmq_set_timeout(gateway->mq, request->timeout);
    burpmq_set_max_age(gateway->mq, request->max_age);
    return request->query ? burpmq_submit_query(gateway->mq, request->query, connection)
                          : burpmq_submit_versions(gateway->mq, connection);
}

static void serve(gateway_t *gateway, connection_t *connection, nanos_t now)
{
    if (connection->state == CONNECTION_ASKING)
        return;
    connection_advance(connection, gateway->settings, now);
    if (connection->state == CONNECTION_OVER)
        end(gateway, connection);
    else if (connection->state == CONNECTION_ASKING && connection->over_limit)
        answer(gateway, connection, legacy_error("the gateway has reached its max_callers"), now);
    else if (connection->state == CONNECTION_ASKING && !ask_broker(gateway, connection)) {
        if (connection->request.kind == LEGACY_WRONG_PASSWORD)
            log_at(log_sparingly(&gateway->warned_at, now),
                   "a caller gave a wrong password. Burp-UI shows that as an empty list");
        answer(gateway, connection, legacy_reply(&connection->request, NULL), now);
    }
}

/* Drops a caller that has been slow to send its request or to close, if there is one. */
static bool make_room(gateway_t *gateway, nanos_t now)
{
    TAILQ_FOREACH_SAFE(connection, &gateway->connections, in_gateway) {
        if ((connection->state == CONNECTION_READING || connection->state == CONNECTION_CLOSING) &&
            now >= connection->waits_since + SECONDS(1)) {
            end(gateway, connection);
            return true;
        }
    }
    return false;
}

static void accept_all(gateway_t *gateway, nanos_t now)
{
    size_t most = (size_t)gateway->settings->gateway.max_callers;
    for (size_t i = 0; i < gateway->listeners.count; i++) {
        for (int fd; (fd = accept4(gateway->listeners.fds[i], NULL, NULL,
                                   SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
            bool admitted = gateway->count < most || make_room(gateway, now);
            if (!admitted && gateway->count >= most + OVER_LIMIT_MAX) {
                close(fd);
                continue;
            }
            connection_t *connection = connection_new(fd, gateway->tls, now);
            connection->over_limit = !admitted;
            TAILQ_INSERT_TAIL(&gateway->connections, connection, in_gateway);
            gateway->count++;
            epoll_ctl(gateway->epoll, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = connection}});
        }
    }
}

static void on_sockets(void *arg, nanos_t now)
{
    gateway_t *gateway = arg;
    struct epoll_event events[BATCH];
    bool arrivals = false;
    for (int i = 0, count = epoll_wait(gateway->epoll, events, BATCH, 0); i < count; i++) {
        if (events[i].data.ptr)
            serve(gateway, events[i].data.ptr, now);
        else
            arrivals = true;
    }
    if (arrivals) /* last, as it may end a connection that has an event */
        accept_all(gateway, now);
}

static void on_replies(void *arg, nanos_t now)
{
    gateway_t *gateway = arg;
    for (burpmq_reply_t *reply; (reply = burpmq_receive(gateway->mq, 0));
         burpmq_reply_destroy(&reply)) {
        connection_t *connection = burpmq_reply_tag(reply);
        bool large = burpmq_reply_size(reply) > LEGACY_REQUEST_MAX;
        if (large && gateway->unread >= (size_t)gateway->settings->gateway.max_buffered)
            answer(gateway, connection,
                   legacy_error("unread replies fill the gateway's max_buffered"), now);
        else
            answer(gateway, connection, legacy_reply(&connection->request, reply), now);
    }
}

void gateway_tick(gateway_t *gateway, nanos_t now)
{
    TAILQ_FOREACH_SAFE(connection, &gateway->connections, in_gateway)
        if (connection->state != CONNECTION_ASKING &&
            now >= connection->waits_since + gateway->settings->gateway.caller_timeout)
            end(gateway, connection);
    /* If accept ran out of descriptors, the edge-triggered listener won't signal again. */
    accept_all(gateway, now);
}

void gateway_use_tls(gateway_t *gateway, SSL_CTX *tls)
{
    SSL_CTX_free(gateway->tls); /* each connection holds its own reference */
    gateway->tls = tls;
}

void gateway_leave(gateway_t *gateway, nanos_t now)
{
    accept_all(gateway, now);
    tcp_sockets_close(&gateway->listeners);
}

bool gateway_is_idle(const gateway_t *gateway)
{
    return gateway->count == 0;
}

gateway_t *gateway_new(loop_t *loop, const settings_t *settings, problem_t *problem)
{
    _Static_assert(sizeof problem->text >= BURPMQ_ERROR_SIZE, "room for the library's errors");
    gateway_t *gateway = NEW(gateway_t);
    gateway->settings = settings;
    gateway->warned_at = LONG_AGO;
    gateway->epoll = epoll_create1(EPOLL_CLOEXEC);
    TAILQ_INIT(&gateway->connections);
    gateway->mq = burpmq_open(settings->gateway.credentials, problem->text);
    if (!gateway->mq || !port_open(&gateway->listeners, settings, problem)) {
        gateway_destroy(&gateway);
        return NULL;
    }
    for (size_t i = 0; i < gateway->listeners.count; i++)
        epoll_ctl(gateway->epoll, EPOLL_CTL_ADD, gateway->listeners.fds[i],
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    gateway->watches[0] = loop_watch_input(loop, gateway->epoll, on_sockets, gateway);
    gateway->watches[1] = loop_watch_input(loop, burpmq_fd(gateway->mq), on_replies, gateway);
    return gateway;
}

void gateway_destroy(gateway_t **gateway_p)
{
    gateway_t *gateway = *gateway_p;
    if (!gateway)
        return;
    for (size_t i = 0; i < COUNT_OF(gateway->watches); i++)
        watch_destroy(&gateway->watches[i]);
    burpmq_close(&gateway->mq);
    TAILQ_FOREACH_SAFE(connection, &gateway->connections, in_gateway)
        end(gateway, connection);
    tcp_sockets_close(&gateway->listeners);
    close(gateway->epoll);
    SSL_CTX_free(gateway->tls);
    free(gateway);
    *gateway_p = NULL;
}
