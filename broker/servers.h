/* The servers that the broker knows, and which of a server's workers gets a request.
 * A server is known while it has a worker or a worker's key names it, and once it has had one. */
#pragma once

#include "broker/auth.h"
#include "broker/connection.h"

struct server {
    char name[NAME_SIZE];
    connection_list_t workers;
    nanos_t last_served; /* when a worker was last heard before it went */
    bool ever_served;
    bool named_by_key;
    TAILQ_ENTRY(server) in_servers;
};

/* In order of name. */
typedef TAILQ_HEAD(, server) servers_t;

void servers_clear(servers_t *servers);
server_t *servers_find(const servers_t *servers, bytes_t name);

/* Brings the servers into line with the keys. */
void servers_learn(servers_t *servers, const auth_t *auth, nanos_t now);

void servers_join(servers_t *servers, bytes_t name, connection_t *worker, nanos_t now);
void servers_part(connection_t *worker);

/* Whether it may be given requests. */
static inline bool worker_serves(const connection_t *worker)
{
    return !worker->lost && !worker->worker.leaving;
}

/* The worker for a request about a burp client whose name has this `hash`, or NULL.
 * One with no child ready is chosen only when all are so. */
connection_t *server_choose(const server_t *server, uint64_t hash);

/* The one worker that lists clients, so that the list never goes backwards, or NULL. */
connection_t *server_primary(const server_t *server);

/* The same on every broker, so that all send one burp client's requests to one worker. */
uint64_t servers_hash(bytes_t client);
