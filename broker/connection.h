/* The connections that have said hello: clients and workers.
 *
 * Any send can reveal that a connection has ended, while callers still hold pointers to it. So it
 * is only marked as lost, and the broker removes it after the current batch of messages. */
#pragma once

#include "broker/credit.h"
#include "broker/listener.h"
#include "conf/keyring.h"
#include "conf/settings.h"

typedef struct connections connections_t;
typedef struct connection connection_t;
typedef struct worker worker_t;
typedef TAILQ_HEAD(, connection) connection_list_t;
typedef TAILQ_HEAD(, pending) pending_list_t;

struct connection {
    connections_t *connections;
    uint64_t id; /* never reused; workers know a client by it */
    bytes_t route;
    curve_hex_t key;
    int fd;
    bool is_remote; /* its two ends have different addresses */
    grant_t grant;  /* a copy */
    unsent_t *unsent;
    bool lost;
    TAILQ_ENTRY(connection) in_connections;
    TAILQ_ENTRY(connection) in_lost;
    SLIST_ENTRY(connection) in_fd;

    pending_list_t requests; /* the requests that a client has made, or that a worker holds */
    size_t pending_count;

    worker_t *worker;    /* NULL for a client */
    credit_t credit;     /* what a client has not acknowledged yet */
    size_t status_count; /* a client's unanswered requests for status */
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

/* Marks as lost whatever said hello over this socket, which has closed. */
void connections_lose_fd(connections_t *connections, int fd);

/* One that is marked as lost, or NULL. */
connection_t *connections_first_lost(const connections_t *connections);

/* Closes the connection instead, if its unsent messages already fill max_unsent. */
void connection_send(connection_t *connection, const message_t *message);
void connection_refuse(connection_t *connection, uint64_t id, status_t status, const char *text);

/* Marks it as lost. Nothing more is sent to it. */
void connection_lose(connection_t *connection);

/* Says `bye` with the reason, and marks the connection as lost. */
void connection_close(connection_t *connection, status_t status, const char *text);
