/* Carries requests from clients to workers, and their replies, chunks and credit between the two.
 *
 * The router owns a request until it has passed on the last reply. If a worker can't finish a
 * request that may be restarted, another worker gets it. The router keeps no replies. */
#pragma once

#include "broker/servers.h"

typedef struct router router_t;

router_t *router_new(const settings_t *settings, connections_t *connections,
                     const servers_t *servers, nanos_t now);
void router_destroy(router_t **router);

/* Messages from a client. */
void router_request(router_t *router, connection_t *client, const message_t *message, nanos_t now);
void router_cancel(router_t *router, connection_t *client, uint64_t id);
void router_credit(router_t *router, connection_t *client, const message_t *credit, nanos_t now);

/* Messages from a worker. */
void router_reply(router_t *router, worker_t *worker, const message_t *reply, nanos_t now);
void router_chunk(router_t *router, worker_t *worker, const message_t *chunk, nanos_t now);

/* Call it after a worker of `server` has joined, gained its first ready child or lost its last. */
void router_rebalance(router_t *router, const server_t *server, nanos_t now);

/* Call one of these before a lost connection is removed. A client's requests are dropped, and a
 * worker's go to another worker. */
void router_forget_client(router_t *router, connection_t *client);
void router_forget_worker(router_t *router, worker_t *worker, nanos_t now);

/* The broker is stopping, so streams get only a little longer. */
void router_leave(router_t *router, nanos_t now);

/* Ends the requests that have run out of time. */
void router_tick(router_t *router, nanos_t now);

bool router_is_idle(const router_t *router);
