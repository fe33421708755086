#include "worker/burp/reply_offsets.h"

#include <stdio.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "proto/flags.h"

/* Ages of a backup, in seconds. */
enum {
    UNIQUE_AGE = 2,  /* no later backup can have its timestamp */
    VISIBLE_AGE = 6, /* it shows as running if its server process still lives */
};

static bool ends_with(bytes_t bytes, const char *end)
{
    return bytes.size >= strlen(end) &&
           bytes_are(bytes_after(bytes, bytes.size - strlen(end)), end);
}

static bool read_backup(backup_t *backup, const json_t *object, bytes_t reply)
{
    const json_t *logs = json_get(object, "logs");
    if (object->type != JSON_OBJECT || (logs && (logs->next || !ends_with(object->span, "]}}"))))
        return false;
    *backup = (backup_t){
        .number = json_integer(object, "number"),
        .timestamp = json_integer(object, "timestamp"),
        .start = (size_t)(object->span.data - reply.data),
        .size = object->span.size,
        .finished = backup_is_finished(object),
        .current = json_lists(object, "flags", "current"),
        .has_manifest = json_lists(object, "flags", "manifest"),
        .has_logs = logs != NULL,
        .has_log = json_lists(logs, "list", "backup"),
        .has_stats = json_lists(logs, "list", "backup_stats"),
    };
    return true;
}

offsets_t *offsets_of_client(bytes_t reply)
{
    json_t *json = json_parse(reply);
    const json_t *client = json_first(json_get(json, "clients"));
    const json_t *backups = json_get(client, "backups");
    offsets_t *offsets = NULL;
    if (backups && backups->type == JSON_ARRAY && ends_with(reply, AFTER_BACKUP) &&
        backups->span.data + backups->span.size - 1 ==
            reply.data + reply.size - strlen(AFTER_BACKUP)) {
        size_t count = 0;
        JSON_FOREACH(object, backups)
            count++;
        offsets = must(calloc(1, sizeof *offsets + count * sizeof(backup_t)));
        offsets->head_size = (size_t)(backups->span.data + 1 - reply.data);
        offsets->idle = strcmp(json_text(client, "run_status"), "idle") == 0;
        JSON_FOREACH(object, backups)
            offsets->count += read_backup(&offsets->backups[offsets->count], object, reply);
    }
    json_destroy(&json);
    return offsets;
}

/* Parses the reply as if it ended at `cut`. What follows can be hundreds of megabytes. */
static offsets_t *offsets_of_head(bytes_t reply, const char *cut, const char *ending)
{
    char *head = must_format("%.*s%s", (int)(cut - reply.data), reply.data, ending);
    offsets_t *offsets = offsets_of_client(bytes_of(head));
    free(head);
    if (offsets && offsets->count == 1)
        return offsets;
    free(offsets);
    return NULL;
}

static const char *find(bytes_t reply, const char *mark)
{
    return reply.size ? memmem(reply.data, reply.size, mark, strlen(mark)) : NULL;
}

offsets_t *offsets_of_listing(bytes_t reply)
{
    const char *cut = find(reply, ",\"browse\":{");
    return cut ? offsets_of_head(reply, cut, AFTER_LISTING) : NULL;
}

offsets_t *offsets_of_log(bytes_t reply, bytes_t log, bytes_t *fragment)
{
    char mark[64];
    snprintf(mark, sizeof mark, "],\"%.*s\":[", BYTES_ARGS(log));
    const char *cut = find(reply, mark);
    if (!cut || !ends_with(reply, "]" AFTER_LOG))
        return NULL;
    cut += strlen("]"); /* that of the list of logs */
    *fragment = bytes_after(reply, (size_t)(cut - reply.data));
    fragment->size -= strlen(AFTER_LOG);
    return offsets_of_head(reply, cut, AFTER_LOG);
}

size_t offsets_size(const offsets_t *offsets)
{
    return offsets ? sizeof *offsets + offsets->count * sizeof(backup_t) : 0;
}

const backup_t *offsets_find(const offsets_t *offsets, int64_t number)
{
    for (size_t i = 0; offsets && i < offsets->count; i++)
        if (offsets->backups[i].number == number)
            return &offsets->backups[i];
    return NULL;
}

bool offsets_is_settled(const offsets_t *offsets, query_kind_t kind, time_t wall_clock)
{
    const backup_t *backup = &offsets->backups[0];
    time_t age = kind == QUERY_LOG ? VISIBLE_AGE : UNIQUE_AGE;
    if (!backup->finished || (backup->current && backup->timestamp > wall_clock - age))
        return false;
    /* The log's last line is written after the backup has become current. */
    return kind == QUERY_LOG ? offsets->idle || !backup->current : backup->has_manifest;
}

static const char *tail_for(query_kind_t kind)
{
    return kind == QUERY_LOG ? AFTER_LOG : kind == QUERY_DIRECTORY ? AFTER_LISTING : AFTER_BACKUP;
}

blob_t *offsets_head(const offsets_t *offsets, bytes_t reply, const backup_t *backup,
                     query_kind_t kind)
{
    size_t braces = strlen(tail_for(kind)) - strlen(AFTER_BACKUP);
    blob_t *head = blob_of((bytes_t){reply.data, offsets->head_size});
    blob_add(head, (bytes_t){reply.data + backup->start, backup->size - braces});
    return head;
}
