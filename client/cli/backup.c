#include "client/cli/backup.h"

#include "base/runtime/alloc.h"
#include "client/cli/setup.h"
#include "proto/backup_log_lines.h"

/* The number of the client's newest finished backup, or 0. */
static int64_t latest_of(const json_t *client)
{
    int64_t latest = 0;
    JSON_FOREACH(backup, json_get(client, "backups"))
        if (backup_is_finished(backup))
            latest = MAX(latest, json_integer(backup, "number"));
    return latest;
}

/* To a query, a client that burp hides looks like one without backups. The method can tell. */
failure_t backup_explain(burpmq_t *mq, const char *client, const failure_t *failure)
{
    answer_t backups = {0};
    bool is_hidden = failure->status == BURPMQ_NOT_FOUND &&
                     !answer_call(&backups, mq, "backups", client, "{\"limit\":1}") &&
                     backups.failure.status == BURPMQ_NOT_FOUND;
    failure_t cause = is_hidden ? backups.failure : *failure;
    answer_clear(&backups);
    return cause;
}

exit_code_t backup_report_failure(const options_t *options, burpmq_t *mq, const failure_t *failure)
{
    failure_t cause = backup_explain(mq, options->words[0], failure);
    return output_failure(options, &cause);
}

bool backup_choose(answer_t *answer, burpmq_t *mq, query_t *query, const char *word)
{
    int64_t number;
    if (strcmp(word, "latest") == 0) {
        if (!answer_get(answer, mq, &(query_t){.kind = QUERY_CLIENT, .client = query->client}))
            return false;
        number = latest_of(answer_client(answer));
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

bool backup_read_client(const options_t *options, burpmq_t *mq, char server[NAME_SIZE],
                        const char **client, failure_t *failure)
{
    if (!setup_client(options, server, client, &failure->problem)) {
        failure->status = BURPMQ_BAD_QUERY;
        return false;
    }
    if (*server)
        burpmq_set_server(mq, server);
    return answer_check_query(&(query_t){QUERY_CLIENT, bytes_of(*client)}, failure);
}

bool backup_read_number(burpmq_t *mq, const char *client, const char *word, uint32_t *number,
                        failure_t *failure)
{
    query_t query = {.client = bytes_of(client)};
    answer_t answer = {0};
    bool chosen = backup_choose(&answer, mq, &query, word);
    if (!chosen)
        *failure = backup_explain(mq, client, &answer.failure);
    *number = query.backup;
    answer_clear(&answer);
    return chosen;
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
    if (piece.size != BACKUP_LOG_PIECE)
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
