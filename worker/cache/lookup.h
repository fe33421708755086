/* Gets the answer to one query: from the cache where it can, and otherwise from burp.
 *
 * Before it serves a cached log or index, a lookup checks a recent `c:X`. If the backup is gone or
 * has a new timestamp, it drops the entry. So one query to burp is enough for any number of
 * requests about a client's backups. */
#pragma once

#include "worker/cache/cache.h"
#include "worker/cache/index_loader.h"
#include "worker/common/producer.h"

/* Where answers come from. */
typedef struct {
    context_t *context;
    cache_t *cache;
    indexer_t *indexer;
    fetcher_t *fetcher;
    index_loader_t *loader;
} sources_t;

typedef struct {
    status_t status;
    const char *text; /* after a failure */
    nanos_t asked_at;
    producer_t *reply; /* burp's reply, which the handler takes. NULL with `wants_index` */

    /* With `wants_index`, and only for the call of the handler. */
    const file_index_t *index;
    const index_place_t *place; /* where the query's path leads */
} lookup_result_t;

typedef struct {
    query_t query;    /* its bytes must outlive the lookup */
    bool wants_index; /* for a directory: the result is its place in the backup's index */
    nanos_t not_before;
    flow_t *flow;
    priority_t priority;

    /* It may be called from within lookup_start. The lookup is over by then. */
    void (*done)(void *arg, const lookup_result_t *result, nanos_t now);

    /* Called before burp is asked. If it returns true, it has cancelled the lookup. */
    bool (*withdraws)(void *arg);
    void *arg;
} lookup_spec_t;

/* Its owner embeds it. The members are private. */
typedef struct {
    const sources_t *sources;
    lookup_spec_t spec;
    bool skips_cache;
    bool has_waited;
    bool has_awaited_load;
    int builds_awaited;

    /* It waits for at most one of these. */
    waiter_t *waiter;
    query_kind_t fetching;
    wakeup_t indexed;
    struct search *search;
} lookup_t;

void lookup_start(lookup_t *lookup, const sources_t *sources, const lookup_spec_t *spec,
                  nanos_t now);

/* Does nothing to a lookup that is over, or all zeroes. */
void lookup_cancel(lookup_t *lookup);

typedef enum { LOOKUP_QUEUED, LOOKUP_AT_BURP, LOOKUP_INDEXING } lookup_stage_t;

/* What a lookup that is under way waits for. */
lookup_stage_t lookup_stage(const lookup_t *lookup);
