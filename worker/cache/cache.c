#include "worker/cache/cache.h"

#include "base/runtime/alloc.h"
#include "worker/burp/backup_stats.h"

#define REPLY_LIFETIME SECONDS(60)
#define LOG_ENDING "] Backup completed"

enum {
    LARGEST_SHARE = 8,    /* a reply or a log may take one part in this of the budget */
    LOG_TAIL_SIZE = 4096, /* a few lines may follow the one that ends a backup */
};

struct cache {
    const context_t *context;
    lru_t *lru;
};

cache_t *cache_new(const context_t *context, lru_t *lru)
{
    cache_t *cache = NEW(cache_t);
    *cache = (cache_t){context, lru};
    return cache;
}

void cache_destroy(cache_t **cache)
{
    free(*cache);
    *cache = NULL;
}

const cached_reply_t *cache_get_reply(cache_t *cache, const query_t *query, nanos_t not_before)
{
    const cached_reply_t *cached = lru_get(cache->lru, LRU_REPLY, query);
    return cached && cached->asked_at >= not_before ? cached : NULL;
}

const cached_log_t *cache_get_log(cache_t *cache, const query_t *query)
{
    return lru_get(cache->lru, LRU_LOG, query);
}

void cache_forget_log(cache_t *cache, const query_t *query)
{
    lru_forget(cache->lru, LRU_LOG, query);
}

static void free_reply(void *value)
{
    cached_reply_t *cached = value;
    blob_release(&cached->reply);
    free(cached->offsets);
    free(cached);
}

static void store_reply(cache_t *cache, const query_t *query, const fetch_result_t *result,
                        nanos_t now)
{
    cached_reply_t *cached = NEW(cached_reply_t);
    *cached = (cached_reply_t){blob_share(result->reply), result->asked_at};
    if (query->kind == QUERY_CLIENT)
        cached->offsets = offsets_of_client(blob_bytes(result->reply));
    size_t size =
        sizeof *cached + sizeof(blob_t) + result->reply->size + offsets_size(cached->offsets);
    lru_put(cache->lru, LRU_REPLY, query, cached, size, free_reply, now + REPLY_LIFETIME);
}

static void free_log(void *value)
{
    cached_log_t *log = value;
    blob_release(&log->fragment);
    free(log);
}

/* A file that is cut short, as while it is being copied, reads without an error. Restore and verify
 * logs are never final, because they appear and change on old backups. */
static bool is_final(const query_t *query, bytes_t reply)
{
    if (bytes_are(query->log, "backup_stats"))
        return backup_stats_read(reply, NULL).whole;
    bytes_t tail = bytes_after(reply, reply.size - MIN(reply.size, LOG_TAIL_SIZE));
    return bytes_are(query->log, "backup") &&
           memmem(tail.data, tail.size, LOG_ENDING, strlen(LOG_ENDING));
}

static void store_log(cache_t *cache, const query_t *query, const fetch_result_t *result)
{
    bytes_t reply = blob_bytes(result->reply), fragment;
    offsets_t *offsets = offsets_of_log(reply, query->log, &fragment);
    if (offsets && offsets_is_settled(offsets, QUERY_LOG, time(NULL)) && is_final(query, reply)) {
        cached_log_t *log = NEW(cached_log_t);
        *log = (cached_log_t){blob_of(fragment), result->asked_at, offsets->backups[0].timestamp};
        lru_put(cache->lru, LRU_LOG, query, log, sizeof *log + sizeof(blob_t) + fragment.size,
                free_log, NEVER);
    }
    free(offsets);
}

void cache_store(cache_t *cache, const query_t *query, const fetch_result_t *result, nanos_t now)
{
    if (cache_get_reply(cache, query, result->asked_at + 1))
        return; /* a later attempt has overtaken this one */
    size_t largest = (size_t)cache->context->settings->worker.memory / LARGEST_SHARE;
    if (result->status != STATUS_OK || result->reply->size > largest) {
        lru_forget(cache->lru, LRU_REPLY, query);
        return;
    }
    store_reply(cache, query, result, now);
    if (query->kind == QUERY_LOG)
        store_log(cache, query, result);
}
