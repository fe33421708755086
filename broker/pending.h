/* The requests that clients have made and that have not ended yet.
 *
 * A pending request is always in its client's list. It is also in its worker's list, or in the
 * table's `waiting` list while it has no worker. Only pending_assign moves it between those two.
 * Nothing here sends a message. */
#pragma once

#include "base/runtime/table.h"
#include "broker/admission.h"
#include "broker/worker.h"

typedef struct pending {
    connection_t *client;
    worker_t *worker; /* NULL while it waits for one */
    uint64_t id;      /* the worker's. Each attempt has a new one, so late replies match nothing */

    request_t request; /* its bytes are behind this struct, or in the client's grant */
    size_t size;       /* what it counts towards max_pending */
    nanos_t deadline;  /* for a stream, each chunk and each credit moves it */
    bool delivered;    /* this attempt has passed some of the result to the client */
    int attempts;

    uint64_t client_ids[2]; /* of the client's connection, and of its request */
    bytes_t client_key;     /* those two, for the hash table */
    TAILQ_ENTRY(pending) in_client;
    TAILQ_ENTRY(pending) in_worker; /* or in `waiting` */
} pending_t;

typedef struct {
    pending_list_t waiting;
    size_t size; /* of all pending requests */
    zhashx_t *by_client;
    zhashx_t *by_id;
    uint64_t last_id;
} pending_table_t;

void pending_table_init(pending_table_t *table);
void pending_table_clear(pending_table_t *table);

/* Copies the request. It starts out waiting. */
pending_t *pending_add(pending_table_t *table, connection_t *client, const request_t *request,
                       nanos_t now);
void pending_remove(pending_table_t *table, pending_t *pending);

/* Starts an attempt at `worker`. With NULL, the request waits again. */
void pending_assign(pending_table_t *table, pending_t *pending, worker_t *worker);

/* Its worker has passed some of the result to the client. */
void pending_note_delivery(pending_t *pending);

/* The request that a client or a worker means by `id`, or NULL. */
pending_t *pending_of_client(const pending_table_t *table, const connection_t *client, uint64_t id);
pending_t *pending_of_worker(const pending_table_t *table, const worker_t *worker, uint64_t id);

static inline bool pending_is_stream(const pending_t *pending)
{
    return pending->request.method->flags & METHOD_STREAMS;
}

/* Whether it is a stream that has begun to deliver. */
static inline bool pending_is_flowing(const pending_t *pending)
{
    return pending_is_stream(pending) && pending->delivered;
}

/* Whether it may be sent to a worker once more. A client drops a partial reply that starts again,
 * but its application has already taken a stream's chunks. */
static inline bool pending_may_restart(const pending_t *pending)
{
    return (pending->request.method->flags & METHOD_RETRIES) && !pending_is_flowing(pending);
}
