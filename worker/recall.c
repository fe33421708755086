#include "worker/recall.h"

#include "base/runtime/alloc.h"

#define REPLY_LIFETIME SECONDS(60)

enum { LARGEST_SHARE = 8 }; /* a reply or a log may take one part in this of the budget */

struct recall {
    const settings_t *settings;
    memory_t *memory;
    indexer_t *indexer;
};

typedef struct {
    blob_t *reply;
    nanos_t asked_at;
    outline_t *outline; /* for `c:X` */
} kept_reply_t;

typedef struct {
    int64_t timestamp;
    size_t size;
    char fragment[];
} kept_log_t;

recall_t *recall_new(const settings_t *settings, memory_t *memory, indexer_t *indexer)
{
    recall_t *recall = NEW(recall_t);
    *recall = (recall_t){settings, memory, indexer};
    return recall;
}

void recall_destroy(recall_t **recall)
{
    free(*recall);
    *recall = NULL;
}

static const kept_reply_t *young_reply(recall_t *recall, const query_t *query,
                                       const request_t *request)
{
    const kept_reply_t *kept = memory_get(recall->memory, SHELF_REPLIES, query);
    return kept && kept->asked_at >= request->not_before ? kept : NULL;
}

/* What is kept for a query about a backup. For the backup alone, nothing is needed. */
typedef struct {
    const kept_log_t *log;
    const file_index_t *index;
    int64_t timestamp;
} part_t;

static part_t find_part(recall_t *recall, const query_t *query)
{
    part_t part = {0};
    if (query->kind == QUERY_DIRECTORY)
        part.index = indexer_find(recall->indexer, query, &part.timestamp);
    if (query->kind == QUERY_LOG && (part.log = memory_get(recall->memory, SHELF_LOGS, query)))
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

static blob_t *splice_part(const recall_t *recall, const kept_reply_t *client,
                           const backup_t *backup, const query_t *query, const part_t *part)
{
    size_t most = settings_largest_reply(recall->settings);
    blob_t *reply =
        outline_begin_reply(client->outline, blob_bytes(client->reply), backup, query->kind);
    if (!reply ||
        (part->log && !blob_append(reply, (bytes_t){part->log->fragment, part->log->size})) ||
        (part->index && !file_index_list(part->index, query->path, reply, most)) ||
        !outline_end_reply(reply, query->kind) || reply->size > most)
        blob_release(&reply);
    return reply;
}

static void forget_part(recall_t *recall, const query_t *query)
{
    if (query->kind == QUERY_LOG)
        memory_forget(recall->memory, SHELF_LOGS, query);
    else
        indexer_forget(recall->indexer, query);
}

plan_t recall_plan(recall_t *recall, const request_t *request, nanos_t now)
{
    const query_t *query = &request->query;
    part_t part = find_part(recall, query);
    bool has_part = part.log || part.index;
    /* With monitor_browse_cache on, the index is right where burp's own listing was not. */
    const kept_reply_t *kept = part.index ? NULL : young_reply(recall, query, request);
    if (kept)
        return (plan_t){.reply = blob_share(kept->reply), .asked_at = kept->asked_at};
    if (query->kind == QUERY_DIRECTORY && !part.index)
        indexer_want(recall->indexer, query, false, now);
    if (!has_part && query->kind != QUERY_BACKUP)
        return (plan_t){.ask = *query};

    query_t about_client = {.kind = QUERY_CLIENT, .client = query->client};
    const kept_reply_t *client = young_reply(recall, &about_client, request);
    if (!client)
        return (plan_t){.ask = has_part && !request->detoured ? about_client : *query};
    const backup_t *backup = outline_find(client->outline, query->backup);
    plan_t plan = {.asked_at = client->asked_at, .ask = *query};
    if (has_part && !still_has(backup, query, &part))
        forget_part(recall, query);
    else if (backup)
        plan.reply = splice_part(recall, client, backup, query, &part);
    return plan;
}

static void free_reply(void *value)
{
    kept_reply_t *kept = value;
    blob_release(&kept->reply);
    free(kept->outline);
    free(kept);
}

static bool is_small(const recall_t *recall, const blob_t *reply)
{
    return reply->size <= (size_t)recall->settings->worker.memory / LARGEST_SHARE;
}

static void keep_reply(recall_t *recall, const query_t *query, blob_t *reply, nanos_t asked_at,
                       nanos_t now)
{
    kept_reply_t *kept = memory_get(recall->memory, SHELF_REPLIES, query);
    if (kept && kept->asked_at > asked_at)
        return;
    if (!is_small(recall, reply)) {
        memory_forget(recall->memory, SHELF_REPLIES, query);
        return;
    }
    kept = NEW(kept_reply_t);
    *kept = (kept_reply_t){blob_share(reply), asked_at};
    if (query->kind == QUERY_CLIENT)
        kept->outline = outline_of_client(blob_bytes(reply));
    size_t size = sizeof *kept + sizeof *reply + reply->size + outline_size(kept->outline);
    memory_put(recall->memory, SHELF_REPLIES, query, kept, size, free_reply, now + REPLY_LIFETIME);
}

/* Restore and verify logs appear and change on old backups, so they are never kept. */
static void keep_log(recall_t *recall, const query_t *query, const blob_t *reply, time_t wall_clock)
{
    if (!bytes_start_with(query->log, "backup") || !is_small(recall, reply))
        return;
    bytes_t fragment;
    outline_t *outline = outline_of_log(blob_bytes(reply), query->log, &fragment);
    if (outline && outline_is_settled(outline, QUERY_LOG, wall_clock)) {
        kept_log_t *log = must(malloc(sizeof *log + fragment.size));
        *log = (kept_log_t){outline->backups[0].timestamp, fragment.size};
        memcpy(log->fragment, fragment.data, fragment.size);
        memory_put(recall->memory, SHELF_LOGS, query, log, sizeof *log + log->size, free, NEVER);
    }
    free(outline);
}

void recall_learn(recall_t *recall, const query_t *query, blob_t *reply, nanos_t asked_at,
                  time_t wall_clock, nanos_t now)
{
    keep_reply(recall, query, reply, asked_at, now);
    if (query->kind == QUERY_LOG)
        keep_log(recall, query, reply, wall_clock);
    outline_t *outline =
        query->kind == QUERY_DIRECTORY ? outline_of_listing(blob_bytes(reply)) : NULL;
    if (outline && outline_is_settled(outline, QUERY_DIRECTORY, wall_clock))
        indexer_note(recall->indexer, query, outline->backups[0].timestamp, now);
    free(outline);
}

void recall_unlearn(recall_t *recall, const query_t *query)
{
    memory_forget(recall->memory, SHELF_REPLIES, query);
}
