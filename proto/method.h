/* The methods: what a request can ask a worker to do.
 *
 * Clients, brokers and workers all read this one table. A row named NAME is answered by
 * method_NAME in worker/methods/NAME.c, and is described in docs/protocol.md. */
#pragma once

#include "proto/message.h"

/* What a key must allow. */
typedef enum { PERMISSION_READ, PERMISSION_RESTORE } permission_t;

typedef enum {
    ROUTE_BY_CLIENT,  /* to the worker that has the burp client cached; with none, to the primary */
    ROUTE_TO_PRIMARY, /* to the worker that has been ready longest */
} routing_t;

enum {
    METHOD_RETRIES = 1, /* it changes nothing, so it may be sent again if a part is lost */
    METHOD_STREAMS = 2, /* its reply is a stream, whose time limit is on idleness */
    METHOD_RESUMES = 4, /* its stream may wait for months, and its caller can go on elsewhere */
};

/* X(name, permission, routing, flags, default time limit in seconds) */
#define METHODS(X)                                                                                 \
    X(query, PERMISSION_READ, ROUTE_BY_CLIENT, METHOD_RETRIES, 30)                                 \
    X(versions, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES, 30)                             \
    X(walk, PERMISSION_READ, ROUTE_BY_CLIENT, METHOD_RETRIES | METHOD_STREAMS, 300)                \
    X(health, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS, 30)              \
    X(backups, PERMISSION_READ, ROUTE_BY_CLIENT, METHOD_RETRIES, 30)                               \
    X(failure, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES, 30)                              \
    X(events, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS | METHOD_RESUMES, \
      30)                                                                                          \
    X(find, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS, 30)                \
    X(history, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS, 30)             \
    X(diff, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS, 30)                \
    X(du, PERMISSION_READ, ROUTE_TO_PRIMARY, METHOD_RETRIES | METHOD_STREAMS, 30)                  \
    X(choose, PERMISSION_RESTORE, ROUTE_TO_PRIMARY, 0, 30)                                         \
    X(restore, PERMISSION_RESTORE, ROUTE_TO_PRIMARY, METHOD_STREAMS, 300)

typedef enum {
#define X(name, ...) METHOD_##name,
    METHODS(X)
#undef X
} method_id_t;

typedef struct {
    const char *name;
    method_id_t id;
    permission_t permission;
    routing_t routing;
    unsigned flags;
    nanos_t timeout;
} method_t;

/* The names that a `call` may give, with commas between. A worker announces them. */
const char *method_names(void);

/* The row that a `query`, `versions` or `call` message asks for, or NULL. A `call` can't name
 * `query`, because the broker has to read a query and does not read a call's parameters. */
const method_t *method_of(const message_t *request);

/* Whether the request asks for a stream if and only if the method gives one. */
MUST_CHECK bool method_check_shape(const method_t *method, const message_t *request,
                                   problem_t *problem);

/* The request's own time limit, or else the method's. */
static inline nanos_t method_timeout(const method_t *method, const message_t *request)
{
    return request->timeout_ms ? message_duration(request->timeout_ms) : method->timeout;
}
