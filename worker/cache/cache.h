/* Keeps what burp has said, as it comes out of each fetch.
 *
 * A whole reply is used only while it is recent enough for the request, because every reply holds
 * the client's present state. A finished backup's log and stats never change, so they are kept for
 * as long as there is room, under the client, the backup's number and its timestamp. */
#pragma once

#include "worker/burp/reply_offsets.h"
#include "worker/cache/lru.h"
#include "worker/common/context.h"
#include "worker/fetch/fetch.h"

typedef struct cache cache_t;

typedef struct {
    blob_t *reply;
    nanos_t asked_at;
    offsets_t *offsets; /* for `c:X` */
} cached_reply_t;

typedef struct {
    blob_t *fragment;
    nanos_t asked_at;
    int64_t timestamp;
} cached_log_t;

cache_t *cache_new(const context_t *context, lru_t *lru);
void cache_destroy(cache_t **cache);

/* Keeps what may be kept of a result. A failure drops the query's earlier reply. */
void cache_store(cache_t *cache, const query_t *query, const fetch_result_t *result, nanos_t now);

/* What these return lasts until the LRU changes. Each gives NULL for a miss. */
const cached_reply_t *cache_get_reply(cache_t *cache, const query_t *query, nanos_t not_before);
const cached_log_t *cache_get_log(cache_t *cache, const query_t *query);

void cache_forget_log(cache_t *cache, const query_t *query);
