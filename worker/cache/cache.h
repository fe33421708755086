/* Answers requests from what burp has said before.
 *
 * A whole reply serves for as long as it is young enough. None stays true for longer, since each
 * holds the client's present state. But a finished backup's log, stats and files don't change, so
 * they are kept under its client, number and timestamp, and are spliced into a young `c:X`. That
 * one query vouches for all of a client's backups, and a deleted one drops out by itself. */
#pragma once

#include "worker/cache/indexer.h"
#include "worker/session/request.h"

typedef struct cache cache_t;

typedef struct {
    blob_t *reply; /* a reference for the receiver, or NULL */
    nanos_t asked_at;
    query_t ask; /* without a reply: the request's own query, or the `c:X` to vouch for it */
} plan_t;

cache_t *cache_new(const settings_t *settings, lru_t *memory, indexer_t *indexer);
void cache_destroy(cache_t **cache);

plan_t cache_plan(cache_t *cache, const request_t *request, nanos_t now);

/* Notes a valid reply. */
void cache_learn(cache_t *cache, const query_t *query, blob_t *reply, nanos_t asked_at,
                 time_t wall_clock, nanos_t now);

/* Notes that the query has just failed, so that no earlier success outlives that. */
void cache_unlearn(cache_t *cache, const query_t *query);
