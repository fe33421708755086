/* Chooses which of a server's workers gets a request.
 *
 * The candidates are the workers that serve and that understand the request. One with no child
 * ready is chosen only if none has one. With no candidate, the result is NULL. */
#pragma once

#include "broker/servers.h"

/* The worker that has been ready longest. It alone lists the burp clients, so that the list never
 * goes back in time. Every broker chooses the same one, and a newcomer never displaces it. */
worker_t *balancer_primary(const server_t *server, const message_t *request);

/* The worker that usually gets the burp client with this `hash`, and so has it cached. If that
 * worker is overloaded, the one with the least load. */
worker_t *balancer_choose(const server_t *server, const message_t *request, uint64_t hash);

/* The same on every broker, so that all of them send one burp client's requests to one worker. */
uint64_t balancer_hash(bytes_t burp_client);
