/* Requests on their way from a client to a worker and back. The relay owns each until its last
 * reply has been passed on, and gives it to another worker if the first can't finish it.
 * It keeps no replies. */
#pragma once

#include "broker/servers.h"

typedef struct relay relay_t;

relay_t *relay_new(const settings_t *settings, peers_t *peers, servers_t *servers, nanos_t now);
void relay_destroy(relay_t **relay);

/* From a client. */
void relay_request(relay_t *relay, peer_t *client, const message_t *message, nanos_t now);
void relay_cancel(relay_t *relay, peer_t *client, uint64_t id);
void relay_credit(relay_t *relay, peer_t *client, uint64_t bytes);

/* From a worker. */
void relay_reply(relay_t *relay, peer_t *worker, const message_t *reply, nanos_t now);

/* After a worker of `server` has joined, or has gained its first child or lost its last. */
void relay_rebalance(relay_t *relay, server_t *server, nanos_t now);

/* Lets go of a lost peer: a client's requests are dropped, and a worker's go elsewhere. */
void relay_forget(relay_t *relay, peer_t *peer, nanos_t now);

/* Ends what has run out of time. */
void relay_tick(relay_t *relay, nanos_t now);

bool relay_is_idle(const relay_t *relay);
