/* What the broker knows about one connected worker, from its hello and its reports. */
#pragma once

#include "base/runtime/json.h"
#include "broker/connection.h"
#include "proto/heartbeat.h"

typedef struct server server_t;
typedef TAILQ_HEAD(, worker) worker_list_t;

struct worker {
    connection_t *connection;
    server_t *server;
    TAILQ_ENTRY(worker) in_server;
    TAILQ_ENTRY(worker) in_servers;

    char *methods;         /* those that it takes in a `call`, with commas between */
    bool obeys_limits;     /* of a key to some burp clients */
    uint64_t instance;     /* when it started. Every broker sees the same value */
    uint64_t ready;        /* how many of its children answer queries */
    uint64_t ready_since;  /* in microseconds since 1970. Valid while `ready` is above 0 */
    nanos_t leaving_since; /* NEVER until it says that it is stopping */
    size_t flowing;        /* those of its requests that are streams which have begun to deliver */

    heartbeat_t heartbeat;
    nanos_t heard_at;

    uint64_t round; /* the last request for a report that it has answered */
    char *problem;  /* or NULL */
    json_t *metrics;
};

/* Also sets connection->worker. */
worker_t *worker_new(connection_t *connection, const message_t *hello, nanos_t now);
void worker_destroy(worker_t **worker);

void worker_heard(worker_t *worker, nanos_t now);

/* Returns true if the worker has gained its first ready child, or lost its last. */
bool worker_update(worker_t *worker, const message_t *report);

/* Whether it can be sent this `query`, `versions` or `call`. */
bool worker_understands(const worker_t *worker, const message_t *request);

static inline bool worker_is_leaving(const worker_t *worker)
{
    return worker->leaving_since != NEVER;
}

/* Whether it may be given new requests. */
static inline bool worker_serves(const worker_t *worker)
{
    return !worker->connection->lost && !worker_is_leaving(worker);
}
