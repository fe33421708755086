#include "broker/connection.h"

#include <netinet/in.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"

/* A hello can be read after its socket has closed and the descriptor has been reused. So for a
 * while, two connections can have the same descriptor. */
typedef SLIST_HEAD(, connection) fd_list_t;

struct connections {
    const settings_t *settings;
    listener_t *listener;
    connection_list_t all;
    connection_list_t lost;
    zhashx_t *by_route; /* those that are not lost */
    zhashx_t *by_id;
    fd_list_t *by_fd; /* those that are not lost */
    size_t fd_count;
    uint64_t last_id;
};

connections_t *connections_new(const settings_t *settings, listener_t *listener)
{
    connections_t *connections = NEW(connections_t);
    connections->settings = settings;
    connections->listener = listener;
    TAILQ_INIT(&connections->all);
    TAILQ_INIT(&connections->lost);
    connections->by_route = table_by_bytes();
    connections->by_id = table_by_number();
    return connections;
}

void connections_destroy(connections_t **connections)
{
    if (!*connections)
        return;
    TAILQ_FOREACH_SAFE(connection, &(*connections)->all, in_connections)
        connections_remove(*connections, &connection);
    zhashx_destroy(&(*connections)->by_route);
    zhashx_destroy(&(*connections)->by_id);
    free((*connections)->by_fd);
    free(*connections);
    *connections = NULL;
}

static fd_list_t *list_of_fd(connections_t *connections, int fd)
{
    while (connections->fd_count <= (size_t)fd) {
        connections->by_fd =
            must_grow(connections->by_fd, connections->fd_count, sizeof(fd_list_t));
        connections->by_fd[connections->fd_count++] = (fd_list_t){0};
    }
    return &connections->by_fd[fd];
}

static bool is_remote(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own = {.v6 = {0}}, peer = own;
    if (getsockname(fd, &own.any, &(socklen_t){sizeof own}) != 0 ||
        getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    return own.any.sa_family == AF_INET6
               ? !IN6_ARE_ADDR_EQUAL(&own.v6.sin6_addr, &peer.v6.sin6_addr)
               : own.v4.sin_addr.s_addr != peer.v4.sin_addr.s_addr;
}

connection_t *connections_add(connections_t *connections, const sender_t *sender,
                              const grant_t *grant)
{
    connection_t *connection = NEW(connection_t);
    connection->connections = connections;
    connection->id = ++connections->last_id;
    connection->route = (bytes_t){must_copy(sender->route), sender->route.size};
    connection->key = curve_key_hex(&grant->public_key);
    connection->fd = sender->fd;
    connection->is_remote = is_remote(sender->fd);
    connection->unsent = unsent_new();
    connection->grant = grant_copy(grant);
    TAILQ_INIT(&connection->requests);
    TAILQ_INSERT_TAIL(&connections->all, connection, in_connections);
    fd_list_t *same_fd = list_of_fd(connections, connection->fd);
    SLIST_INSERT_HEAD(same_fd, connection, in_fd);
    zhashx_insert(connections->by_route, &connection->route, connection);
    zhashx_insert(connections->by_id, &connection->id, connection);
    return connection;
}

void connections_remove(connections_t *connections, connection_t **connection_p)
{
    connection_t *connection = *connection_p;
    connection_lose(connection);
    TAILQ_REMOVE(&connections->lost, connection, in_lost);
    TAILQ_REMOVE(&connections->all, connection, in_connections);
    zhashx_delete(connections->by_id, &connection->id);
    credit_clear(&connection->credit);
    unsent_release(&connection->unsent);
    grant_clear(&connection->grant);
    free((char *)connection->route.data);
    free(connection);
    *connection_p = NULL;
}

connection_t *connections_by_route(const connections_t *connections, bytes_t route)
{
    return zhashx_lookup(connections->by_route, &route);
}

connection_t *connections_by_id(const connections_t *connections, uint64_t id)
{
    return zhashx_lookup(connections->by_id, &id);
}

connection_list_t *connections_all(connections_t *connections)
{
    return &connections->all;
}

size_t connections_count(const connections_t *connections)
{
    return zhashx_size(connections->by_route);
}

void connections_lose_fd(connections_t *connections, int fd)
{
    for (connection_t *connection; (connection = SLIST_FIRST(list_of_fd(connections, fd)));)
        connection_lose(connection);
}

connection_t *connections_first_lost(const connections_t *connections)
{
    return TAILQ_FIRST(&connections->lost);
}

void connection_send(connection_t *connection, const message_t *message)
{
    /* A worker gets more room, since it may be sent all pending requests at once. */
    const settings_t *settings = connection->connections->settings;
    int64_t most =
        settings->broker.max_unsent + (connection->worker ? 2 * settings->broker.max_pending : 0);
    if (unsent_bytes(connection->unsent) > (size_t)most)
        connection_close(connection, STATUS_BUSY,
                         "this connection's unread messages fill the broker's max_unsent");
    if (!connection->lost && !listener_send(connection->connections->listener, connection->route,
                                            message, connection->unsent))
        connection_lose(connection);
}

void connection_refuse(connection_t *connection, uint64_t id, status_t status, const char *text)
{
    message_t reply = message_failure(id, status, text);
    connection_send(connection, &reply);
}

void connection_lose(connection_t *connection)
{
    if (connection->lost)
        return;
    connection->lost = true;
    connections_t *connections = connection->connections;
    TAILQ_INSERT_TAIL(&connections->lost, connection, in_lost);

    /* From now on, a new connection may have the same route or descriptor. */
    zhashx_delete(connections->by_route, &connection->route);
    SLIST_REMOVE(&connections->by_fd[connection->fd], connection, connection, in_fd);
}

void connection_close(connection_t *connection, status_t status, const char *text)
{
    if (connection->lost)
        return;
    if (status != STATUS_OK)
        log_info("dismissed a connection of the key %s: %s", connection->grant.name, text);
    listener_close(connection->connections->listener,
                   &(sender_t){connection->route, connection->key.text, connection->fd}, status,
                   text);
    connection_lose(connection);
}
