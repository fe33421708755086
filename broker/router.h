/* Requests on their way from a client to a worker and back. The router owns each until its last
 * reply has been passed on, and gives it to another worker if the first can't finish it.
 * It keeps no replies. */
#pragma once

#include "broker/servers.h"

typedef struct router router_t;

router_t *router_new(const settings_t *settings, connections_t *connections, servers_t *servers,
                     nanos_t now);
void router_destroy(router_t **router);

/* From a client. */
void router_request(router_t *router, connection_t *client, const message_t *message, nanos_t now);
void router_cancel(router_t *router, connection_t *client, uint64_t id);
void router_credit(router_t *router, connection_t *client, uint64_t bytes);

/* From a worker. */
void router_reply(router_t *router, connection_t *worker, const message_t *reply, nanos_t now);

/* After a worker of `server` has joined, or has gained its first child or lost its last. */
void router_rebalance(router_t *router, server_t *server, nanos_t now);

/* Lets go of a lost connection: a client's requests are dropped, and a worker's go elsewhere. */
void router_forget(router_t *router, connection_t *connection, nanos_t now);

/* Ends what has run out of time. */
void router_tick(router_t *router, nanos_t now);

bool router_is_idle(const router_t *router);
