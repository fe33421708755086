#include "client/cli/backup.h"

#include "base/alloc.h"
#include "conf/value.h"

enum { LOG_PIECE = 1023 }; /* burp cuts a line after this many bytes */

bool backup_is_finished(const json_t *backup)
{
    return !json_lists(backup, "flags", "working") && !json_lists(backup, "flags", "finishing");
}

const json_t *backup_latest(const json_t *client)
{
    const json_t *latest = NULL;
    JSON_FOREACH(backup, json_get(client, "backups"))
        if (backup_is_finished(backup) &&
            json_integer(backup, "number") > json_integer(latest, "number"))
            latest = backup;
    return latest;
}

bool backup_choose(answer_t *answer, burpmq_t *mq, query_t *query, const char *word)
{
    int64_t number;
    if (strcmp(word, "latest") == 0) {
        if (!answer_get(answer, mq, &(query_t){.kind = QUERY_CLIENT, .client = query->client}))
            return false;
        number = json_integer(backup_latest(answer_client(answer)), "number");
        if (!number)
            return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND, "%.*s has no finished backup",
                           BYTES_ARGS(query->client));
    } else if (!value_count(word, &number, &(problem_t){0}) || number < 1 || number > INT32_MAX) {
        return FAIL_AS(&answer->failure, BURPMQ_BAD_QUERY,
                       "a backup is \"latest\" or a number from 1 to %d, not \"%s\"", INT32_MAX,
                       word);
    }
    query->backup = (uint32_t)number;
    return true;
}

char *backup_log(const json_t *backup, const char *name)
{
    const json_t *pieces = json_get(json_get(backup, "logs"), name);
    if (!pieces)
        return NULL;
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    JSON_FOREACH(piece, pieces) {
        fputs(piece->value.data, out);
        if (piece->value.size != LOG_PIECE || !piece->next)
            putc('\n', out);
    }
    fclose(out);
    return must(text);
}

/* New, changed and unchanged together. burp leaves out a counter that is 0. */
static int64_t total(const json_t *counters, const char *name)
{
    JSON_FOREACH(counter, counters)
        if (strcmp(json_text(counter, "name"), name) == 0)
            return json_integer(counter, "count") + json_integer(counter, "changed") +
                   json_integer(counter, "same");
    return 0;
}

backup_stats_t backup_stats(const json_t *backup)
{
    backup_stats_t stats = {-1, -1, -1, -1};
    char *text = backup_log(backup, "backup_stats");
    json_t *json = text ? json_parse(bytes_of(text)) : NULL;
    const json_t *counters = json_get(json, "counters");
    if (counters) {
        stats.files = total(counters, "files") + total(counters, "files_encrypted") +
                      total(counters, "efs_files");
        stats.bytes = total(counters, "bytes");
        stats.warnings = total(counters, "warnings");
        int64_t start = total(counters, "time_start"), end = total(counters, "time_end");
        if (start > 0 && end >= start)
            stats.seconds = end - start;
    }
    json_destroy(&json);
    free(text);
    return stats;
}
