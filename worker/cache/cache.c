#include "worker/cache/cache.h"

#include "base/runtime/alloc.h"

#define REPLY_LIFETIME SECONDS(60)

enum { LARGEST_SHARE = 8 }; /* a reply or a log may take one part in this of the budget */

struct cache {
    const settings_t *settings;
    lru_t *memory;
    indexer_t *indexer;
};

typedef struct {
    blob_t *reply;
    nanos_t asked_at;
    offsets_t *offsets; /* for `c:X` */
} kept_reply_t;

typedef struct {
    int64_t timestamp;
    size_t size;
    char fragment[];
} kept_log_t;

cache_t *cache_new(const settings_t *settings, lru_t *memory, indexer_t *indexer)
{
    cache_t *cache = NEW(cache_t);
    *cache = (cache_t){settings, memory, indexer};
    return cache;
}

void cache_destroy(cache_t **cache)
{
    free(*cache);
    *cache = NULL;
}

static const kept_reply_t *young_reply(cache_t *cache, const query_t *query,
                                       const request_t *request)
{
    const kept_reply_t *kept = lru_get(cache->memory, SHELF_REPLIES, query);
    return kept && kept->asked_at >= request->not_before ? kept : NULL;
}

/* What is kept for a query about a backup. For the backup alone, nothing is needed. */
typedef struct {
    const kept_log_t *log;
    const file_index_t *index;
    int64_t timestamp;
} part_t;

static part_t find_part(cache_t *cache, const query_t *query)
{
    part_t part = {0};
    if (query->kind == QUERY_DIRECTORY)
        part.index = indexer_find(cache->indexer, query, &part.timestamp);
    if (query->kind == QUERY_LOG && (part.log = lru_get(cache->memory, SHELF_LOGS, query)))
        part.timestamp = part.log->timestamp;
    return part;
}

static bool still_has(const backup_t *backup, const query_t *query, const part_t *part)
{
    if (!backup || !backup->finished || backup->timestamp != part->timestamp)
        return false;
    if (part->index)
        return backup->has_logs && backup->has_manifest;
    return bytes_are(query->log, "backup") ? backup->has_log : backup->has_stats;
}

static blob_t *splice_part(const cache_t *cache, const kept_reply_t *client, const backup_t *backup,
                           const query_t *query, const part_t *part)
{
    size_t most = settings_largest_reply(cache->settings);
    blob_t *reply =
        offsets_begin_reply(client->offsets, blob_bytes(client->reply), backup, query->kind);
    if (!reply ||
        (part->log && !blob_append(reply, (bytes_t){part->log->fragment, part->log->size})) ||
        (part->index && !file_index_list(part->index, query->path, reply, most)) ||
        !offsets_end_reply(reply, query->kind) || reply->size > most)
        blob_release(&reply);
    return reply;
}

static void forget_part(cache_t *cache, const query_t *query)
{
    if (query->kind == QUERY_LOG)
        lru_forget(cache->memory, SHELF_LOGS, query);
    else
        indexer_forget(cache->indexer, query);
}

plan_t cache_plan(cache_t *cache, const request_t *request, nanos_t now)
{
    const query_t *query = &request->query;
    part_t part = find_part(cache, query);
    bool has_part = part.log || part.index;
    /* With monitor_browse_cache on, the index is right where burp's own listing was not. */
    const kept_reply_t *kept = part.index ? NULL : young_reply(cache, query, request);
    if (kept)
        return (plan_t){.reply = blob_share(kept->reply), .asked_at = kept->asked_at};
    if (query->kind == QUERY_DIRECTORY && !part.index)
        indexer_want(cache->indexer, query, false, now);
    if (!has_part && query->kind != QUERY_BACKUP)
        return (plan_t){.ask = *query};

    query_t about_client = {.kind = QUERY_CLIENT, .client = query->client};
    const kept_reply_t *client = young_reply(cache, &about_client, request);
    if (!client)
        return (plan_t){.ask = has_part && !request->detoured ? about_client : *query};
    const backup_t *backup = offsets_find(client->offsets, query->backup);
    plan_t plan = {.asked_at = client->asked_at, .ask = *query};
    if (has_part && !still_has(backup, query, &part))
        forget_part(cache, query);
    else if (backup)
        plan.reply = splice_part(cache, client, backup, query, &part);
    return plan;
}

static void free_reply(void *value)
{
    kept_reply_t *kept = value;
    blob_release(&kept->reply);
    free(kept->offsets);
    free(kept);
}

static bool is_small(const cache_t *cache, const blob_t *reply)
{
    return reply->size <= (size_t)cache->settings->worker.memory / LARGEST_SHARE;
}

static void keep_reply(cache_t *cache, const query_t *query, blob_t *reply, nanos_t asked_at,
                       nanos_t now)
{
    kept_reply_t *kept = lru_get(cache->memory, SHELF_REPLIES, query);
    if (kept && kept->asked_at > asked_at)
        return;
    if (!is_small(cache, reply)) {
        lru_forget(cache->memory, SHELF_REPLIES, query);
        return;
    }
    kept = NEW(kept_reply_t);
    *kept = (kept_reply_t){blob_share(reply), asked_at};
    if (query->kind == QUERY_CLIENT)
        kept->offsets = offsets_of_client(blob_bytes(reply));
    size_t size = sizeof *kept + sizeof *reply + reply->size + offsets_size(kept->offsets);
    lru_put(cache->memory, SHELF_REPLIES, query, kept, size, free_reply, now + REPLY_LIFETIME);
}

/* Restore and verify logs appear and change on old backups, so they are never kept. */
static void keep_log(cache_t *cache, const query_t *query, const blob_t *reply, time_t wall_clock)
{
    if (!bytes_start_with(query->log, "backup") || !is_small(cache, reply))
        return;
    bytes_t fragment;
    offsets_t *offsets = offsets_of_log(blob_bytes(reply), query->log, &fragment);
    if (offsets && offsets_is_settled(offsets, QUERY_LOG, wall_clock)) {
        kept_log_t *log = must(malloc(sizeof *log + fragment.size));
        *log = (kept_log_t){offsets->backups[0].timestamp, fragment.size};
        memcpy(log->fragment, fragment.data, fragment.size);
        lru_put(cache->memory, SHELF_LOGS, query, log, sizeof *log + log->size, free, NEVER);
    }
    free(offsets);
}

void cache_learn(cache_t *cache, const query_t *query, blob_t *reply, nanos_t asked_at,
                 time_t wall_clock, nanos_t now)
{
    keep_reply(cache, query, reply, asked_at, now);
    if (query->kind == QUERY_LOG)
        keep_log(cache, query, reply, wall_clock);
    offsets_t *offsets =
        query->kind == QUERY_DIRECTORY ? offsets_of_listing(blob_bytes(reply)) : NULL;
    if (offsets && offsets_is_settled(offsets, QUERY_DIRECTORY, wall_clock))
        indexer_note(cache->indexer, query, offsets->backups[0].timestamp, now);
    free(offsets);
}

void cache_unlearn(cache_t *cache, const query_t *query)
{
    lru_forget(cache->memory, SHELF_REPLIES, query);
}
