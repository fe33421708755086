#include "broker/servers.h"

#include <sodium.h>

#include "base/runtime/alloc.h"

/* A client's usual worker may have this many more requests a child than the least loaded. */
#define SLACK 0.5

static void forget(servers_t *servers, server_t *server)
{
    TAILQ_REMOVE(servers, server, in_servers);
    free(server);
}

void servers_clear(servers_t *servers)
{
    TAILQ_FOREACH_SAFE(server, servers, in_servers)
        forget(servers, server);
}

server_t *servers_find(const servers_t *servers, bytes_t name)
{
    server_t *server;
    TAILQ_FOREACH(server, servers, in_servers)
        if (bytes_are(name, server->name))
            break;
    return server;
}

static server_t *find_or_add(servers_t *servers, bytes_t name, nanos_t now)
{
    server_t *server = servers_find(servers, name);
    if (server)
        return server;
    server = NEW(server_t);
    snprintf(server->name, sizeof server->name, "%.*s", BYTES_ARGS(name));
    TAILQ_INIT(&server->workers);
    server->last_served = now;

    server_t *next = TAILQ_FIRST(servers);
    while (next && strcmp(next->name, server->name) < 0)
        next = TAILQ_NEXT(next, in_servers);
    if (next)
        TAILQ_INSERT_BEFORE(next, server, in_servers);
    else
        TAILQ_INSERT_TAIL(servers, server, in_servers);
    return server;
}

void servers_learn(servers_t *servers, const auth_t *auth, nanos_t now)
{
    /* Revoking the last key that names a server retires it. */
    TAILQ_FOREACH_SAFE(server, servers, in_servers) {
        server->ever_served &= !server->named_by_key;
        server->named_by_key = false;
    }
    const grant_t *grant;
    for (size_t i = 0; (grant = auth_grant(auth, i)); i++)
        for (bytes_t rest = bytes_of(grant->servers); grant->role == ROLE_WORKER && rest.size;)
            find_or_add(servers, bytes_take_item(&rest), now)->named_by_key = true;
    TAILQ_FOREACH_SAFE(server, servers, in_servers)
        if (!server->named_by_key && !server->ever_served && TAILQ_EMPTY(&server->workers))
            forget(servers, server);
}

void servers_join(servers_t *servers, bytes_t name, connection_t *worker, nanos_t now)
{
    server_t *server = worker->worker.server = find_or_add(servers, name, now);
    server->ever_served = true;
    TAILQ_INSERT_TAIL(&server->workers, worker, worker.in_server);
}

void servers_part(connection_t *worker)
{
    server_t *server = worker->worker.server;
    server->last_served = MAX(server->last_served, worker->worker.heard_at);
    TAILQ_REMOVE(&server->workers, worker, worker.in_server);
}

uint64_t servers_hash(bytes_t client)
{
    static const unsigned char shared[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)client.data, client.size,
                     shared);
    return hash;
}

/* What a request would find ahead of it, for each child. */
static double load_of(const connection_t *worker)
{
    return (double)(worker->pending_count + 1) / (double)worker->worker.ready;
}

/* Rendezvous hashing: when a worker comes or goes, only its own share of clients moves. */
static uint64_t affinity(const connection_t *worker, uint64_t hash)
{
    uint64_t pair[] = {hash, worker->worker.instance};
    return servers_hash((bytes_t){(const char *)pair, sizeof pair});
}

connection_t *server_choose(const server_t *server, uint64_t hash)
{
    connection_t *worker, *usual = NULL, *lightest = NULL;
    TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
        if (!worker_serves(worker) || !worker->worker.ready)
            continue;
        if (!lightest || load_of(worker) < load_of(lightest))
            lightest = worker;
        if (!usual || affinity(worker, hash) > affinity(usual, hash))
            usual = worker;
    }
    if (!usual)
        return server_primary(server);
    bool has_free_child = usual->pending_count < usual->worker.ready;
    bool both_full = lightest->pending_count >= lightest->worker.ready;
    return has_free_child || (both_full && load_of(usual) <= load_of(lightest) + SLACK) ? usual
                                                                                        : lightest;
}

/* The oldest of those that are ready, which every broker can tell, and which a newcomer never
 * displaces. */
connection_t *server_primary(const server_t *server)
{
    connection_t *worker, *best = NULL;
    TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
        if (!worker_serves(worker))
            continue;
        bool as_ready = best && !worker->worker.ready == !best->worker.ready;
        if (!best ||
            (as_ready ? worker->worker.instance < best->worker.instance : worker->worker.ready > 0))
            best = worker;
    }
    return best;
}
