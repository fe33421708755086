#include "client/cli/backup.h"

#include "base/runtime/alloc.h"
#include "base/value.h"

enum { LOG_PIECE = 1023 }; /* burp cuts a line after this many bytes */

#define COUNT_MAX ((int64_t)1 << 52) /* over a petabyte */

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

typedef struct {
    string_fn *fn;
    void *arg;
    char *line; /* the pieces so far */
    size_t size;
} joiner_t;

static void end_line(joiner_t *joiner)
{
    bytes_t rest = {joiner->line, joiner->size};
    do
        joiner->fn(joiner->arg, bytes_take_until(&rest, '\n'));
    while (bytes_skip(&rest, "\n"));
    joiner->size = 0;
}

static void add_piece(void *arg, bytes_t piece)
{
    joiner_t *joiner = arg;
    size_t size = strnlen(piece.data, piece.size);
    joiner->line = must(realloc(joiner->line, joiner->size + size + 1));
    memcpy(joiner->line + joiner->size, piece.data, size);
    joiner->size += size;
    if (piece.size != LOG_PIECE)
        end_line(joiner);
}

void backup_scan_log(bytes_t list, string_fn *fn, void *arg)
{
    joiner_t joiner = {fn, arg};
    scan_strings(list, add_piece, &joiner);
    if (joiner.size)
        end_line(&joiner);
    free(joiner.line);
}

static void write_line(void *out, bytes_t line)
{
    fprintf(out, "%.*s\n", BYTES_ARGS(line));
}

char *backup_log(const json_t *backup, const char *name)
{
    const json_t *pieces = json_get(json_get(backup, "logs"), name);
    if (!pieces)
        return NULL;
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    backup_scan_log(pieces->span, write_line, out);
    fclose(out);
    return must(text);
}

int64_t backup_counter(const json_t *holder, const char *name, const char *field)
{
    JSON_FOREACH(counter, json_get(holder, "counters"))
        if (strcmp(json_text(counter, "name"), name) == 0)
            return MIN(MAX(json_integer(counter, field), 0), COUNT_MAX);
    return 0;
}

/* New, changed and unchanged together. */
static int64_t total(const json_t *stats, const char *name)
{
    return backup_counter(stats, name, "count") + backup_counter(stats, name, "changed") +
           backup_counter(stats, name, "same");
}

backup_stats_t backup_stats(const json_t *backup)
{
    backup_stats_t stats = {-1, -1, -1, -1};
    char *text = backup_log(backup, "backup_stats");
    json_t *json = text ? json_parse(bytes_of(text)) : NULL;
    if (json_get(json, "counters")) {
        stats.files =
            total(json, "files") + total(json, "files_encrypted") + total(json, "efs_files");
        stats.bytes = total(json, "bytes");
        stats.warnings = total(json, "warnings");
        int64_t start = total(json, "time_start"), end = total(json, "time_end");
        if (start > 0 && end >= start)
            stats.seconds = end - start;
    }
    json_destroy(&json);
    free(text);
    return stats;
}
