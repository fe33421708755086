#include "worker/burp/backup_stats.h"

#include "base/runtime/blob.h"

#define COUNT_MAX ((int64_t)1 << 52) /* so that sums can't overflow */

/* The stats are JSON text, which the reply holds as an array of lines. */
static json_t *parse_lines(const json_t *lines)
{
    blob_t *text = blob_of(bytes_of(""));
    JSON_FOREACH(line, lines)
        blob_add(text, line->value);
    json_t *json = json_parse(blob_bytes(text));
    blob_release(&text);
    return json;
}

/* burp leaves out a counter that is 0. */
static int64_t count(const json_t *stats, const char *name, const char *field)
{
    JSON_FOREACH(counter, json_get(stats, "counters"))
        if (strcmp(json_text(counter, "name"), name) == 0)
            return MIN(MAX(json_integer(counter, field), 0), COUNT_MAX);
    return 0;
}

/* New, changed and unchanged together. */
static int64_t total(const json_t *stats, const char *name)
{
    return count(stats, name, "count") + count(stats, name, "changed") + count(stats, name, "same");
}

backup_stats_t backup_stats_read(bytes_t reply)
{
    json_t *json = json_parse(reply);
    const json_t *backup = json_first(json_get(json_first(json_get(json, "clients")), "backups"));
    json_t *counters = parse_lines(json_get(json_get(backup, "logs"), "backup_stats"));
    backup_stats_t stats = {
        .timestamp = json_integer(backup, "timestamp"),
        .whole = json_get(counters, "counters") != NULL,
        .scanned = count(counters, "grand_total", "scanned"),
        .saved = total(counters, "files") + total(counters, "directories"),
    };
    json_destroy(&counters);
    json_destroy(&json);
    return stats;
}
