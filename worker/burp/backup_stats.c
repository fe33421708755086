#include "worker/burp/backup_stats.h"

#include <inttypes.h>

#include "worker/burp/reply.h"
#include "worker/common/printout.h"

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
            return MIN(MAX(json_integer(counter, field), 0), REPLY_NUMBER_MAX);
    return 0;
}

/* New, changed and unchanged together. */
static int64_t total(const json_t *stats, const char *name)
{
    return count(stats, name, "count") + count(stats, name, "changed") + count(stats, name, "same");
}

static int64_t moment(const json_t *stats, const char *name)
{
    return total(stats, name) ? total(stats, name) : -1;
}

/* Protocol 2 of burp 2.x counts blocks and no bytes, so there the scan's estimate is the size. */
static int64_t size_of(const json_t *stats)
{
    if (total(stats, "bytes") || !total(stats, "blocks"))
        return total(stats, "bytes");
    return total(stats, "bytes_estimated") ? total(stats, "bytes_estimated") : -1;
}

static char *print_counters(const json_t *stats)
{
    printout_t text;
    FILE *out = printout_open(&text);
    putc('[', out);
    JSON_FOREACH(counter, json_get(stats, "counters")) {
        const char *separator = "";
        putc('{', out);
        JSON_FOREACH(member, counter->type == JSON_OBJECT ? counter : NULL) {
            if (member->type != JSON_STRING && member->type != JSON_NUMBER)
                continue;
            fputs(separator, out);
            json_write_string(out, member->key);
            putc(':', out);
            if (member->type == JSON_STRING)
                json_write_string(out, member->value);
            else
                fputs(member->value.data, out);
            separator = ",";
        }
        fputs(counter->next ? "}," : "}", out);
    }
    putc(']', out);
    return printout_take(&text);
}

backup_stats_t backup_stats_read(bytes_t reply, char **counters)
{
    json_t *json = json_parse(reply);
    const json_t *backup = reply_backup(json);
    json_t *stats = parse_lines(json_get(json_get(backup, "logs"), "backup_stats"));
    backup_stats_t result = {
        .timestamp = json_integer(backup, "timestamp"),
        .whole = json_get(stats, "counters") != NULL,
        .scanned = count(stats, "grand_total", "scanned"),
        .saved = total(stats, "files") + total(stats, "directories"),
        .figures =
            {
                .files = total(stats, "files") + total(stats, "files_encrypted") +
                         total(stats, "efs_files"),
                .bytes = size_of(stats),
                .warnings = total(stats, "warnings"),
                .started = moment(stats, "time_start"),
                .ended = moment(stats, "time_end"),
                .received = total(stats, "bytes_received"),
            },
    };
    if (result.whole && counters)
        *counters = print_counters(stats);
    json_destroy(&stats);
    json_destroy(&json);
    return result;
}

void figures_print(FILE *out, const figures_t *figures)
{
    json_write_figure(out, "files", figures->files);
    json_write_figure(out, "bytes", figures->bytes);
    json_write_figure(out, "seconds", figures_seconds(figures));
    json_write_figure(out, "warnings", figures->warnings);
}

bool backup_stats_check_count(const backup_stats_t *stats, int64_t timestamp, size_t listed,
                              problem_t *problem)
{
    int64_t counted = MIN(stats->saved, stats->scanned);
    return timestamp != stats->timestamp || listed >= (size_t)counted ||
           FAIL(problem,
                "burp lists %zu entries of the backup, but its stats count %" PRId64
                ". Its manifest is damaged, or is being copied",
                listed, counted);
}
