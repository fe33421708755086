/* The connections that have said hello: clients and workers.
 *
 * A connection whose connection fails is only marked as lost, since that can be found out in the
 * middle of anything. The broker removes it once the stack has unwound. */
#pragma once

#include "base/runtime/json.h"
#include "broker/credit.h"
#include "broker/listener.h"
#include "conf/keyring.h"
#include "conf/settings.h"
#include "proto/heartbeat.h"

typedef struct connections connections_t;
typedef struct connection connection_t;
typedef struct server server_t;
typedef TAILQ_HEAD(, connection) connection_list_t;
typedef TAILQ_HEAD(, pending) pending_list_t;

struct connection {
    connections_t *connections;
    uint64_t id; /* never reused; workers know a client by it */
    bytes_t route;
    curve_hex_t key;
    int fd;
    grant_t grant; /* a copy, with its own `servers` */
    unsent_t *unsent;
    bool lost;
    TAILQ_ENTRY(connection) in_connections;

    pending_list_t requests; /* the requests that a client has made, or that a worker holds */
    size_t pending_count;

    credit_t credit;     /* a client's */
    size_t status_count; /* its requests for status */

    struct {
        server_t *server; /* NULL for a client */
        TAILQ_ENTRY(connection) in_server;
        uint64_t instance; /* the same on every broker, and lower for an older worker */
        uint64_t ready;    /* children */
        bool leaving;
        heartbeat_t heartbeat;
        nanos_t heard_at;
        uint64_t round; /* the last request for a report that it has answered */
        char *problem;  /* or NULL */
        json_t *metrics;
    } worker;
};

connections_t *connections_new(const settings_t *settings, listener_t *listener);
void connections_destroy(connections_t **connections);

connection_t *connections_add(connections_t *connections, const sender_t *sender,
                              const grant_t *grant);
void connections_remove(connections_t *connections, connection_t **connection_p);

connection_t *connections_by_route(const connections_t *connections, bytes_t route);
connection_t *connections_by_id(const connections_t *connections, uint64_t id);
connection_list_t *connections_all(connections_t *connections);
size_t connections_count(const connections_t *connections);

/* One that is marked as lost, or NULL. */
connection_t *connections_first_lost(const connections_t *connections);

/* Dismisses a connection for which too much is waiting to be sent. */
void connection_send(connection_t *connection, const message_t *message);
void connection_refuse(connection_t *connection, uint64_t id, status_t status, const char *text);
void connection_lose(connection_t *connection);

/* Tells the connection why, and loses it. */
void connection_close(connection_t *connection, status_t status, const char *text);
