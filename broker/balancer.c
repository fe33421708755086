#include "broker/balancer.h"

#include <sodium.h>

/* When all workers are busy, the usual one keeps a request unless its load is this much above the
 * least. */
#define SLACK 0.5

uint64_t balancer_hash(bytes_t burp_client)
{
    static const unsigned char shared[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)burp_client.data,
                     burp_client.size, shared);
    return hash;
}

static bool is_candidate(const worker_t *worker, const message_t *request)
{
    return worker_serves(worker) && worker_understands(worker, request);
}

static bool outranks(const worker_t *worker, const worker_t *other)
{
    if (!worker->ready != !other->ready)
        return worker->ready > 0;
    if (worker->ready && worker->ready_since != other->ready_since)
        return worker->ready_since < other->ready_since;
    return worker->instance < other->instance;
}

worker_t *balancer_primary(const server_t *server, const message_t *request)
{
    worker_t *worker, *best = NULL;
    TAILQ_FOREACH(worker, &server->workers, in_server)
        if (is_candidate(worker, request) && (!best || outranks(worker, best)))
            best = worker;
    return best;
}

/* A stream that has begun needs no child, and may last for months. */
static size_t requests_for_children(const worker_t *worker)
{
    return worker->connection->pending_count - worker->flowing;
}

/* The requests for each ready child, if the worker were given one more. */
static double load_of(const worker_t *worker)
{
    return (double)(requests_for_children(worker) + 1) / (double)worker->ready;
}

static bool has_free_child(const worker_t *worker)
{
    return requests_for_children(worker) < worker->ready;
}

/* Rendezvous hashing: when a worker comes or goes, only its own share of burp clients moves. */
static uint64_t affinity(const worker_t *worker, uint64_t hash)
{
    uint64_t pair[] = {hash, worker->instance};
    return balancer_hash((bytes_t){(const char *)pair, sizeof pair});
}

worker_t *balancer_choose(const server_t *server, const message_t *request, uint64_t hash)
{
    worker_t *worker, *usual = NULL, *lightest = NULL;
    TAILQ_FOREACH(worker, &server->workers, in_server) {
        if (!is_candidate(worker, request) || !worker->ready)
            continue;
        if (!lightest || load_of(worker) < load_of(lightest))
            lightest = worker;
        if (!usual || affinity(worker, hash) > affinity(usual, hash))
            usual = worker;
    }
    if (!usual)
        return balancer_primary(server, request);
    if (has_free_child(usual))
        return usual;
    if (has_free_child(lightest))
        return lightest;
    return load_of(usual) <= load_of(lightest) + SLACK ? usual : lightest;
}
