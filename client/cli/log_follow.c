#include "client/cli/log_follow.h"

#include <inttypes.h>

#include "base/runtime/blob.h"
#include "client/cli/log_lines.h"
#include "client/cli/setup.h"
#include "proto/backup_log_lines.h"
#include "proto/flags.h"
#include "proto/message.h"

#define PAUSE MILLISECONDS(500)
#define PAUSE_PER_MEGABYTE SECONDS(1) /* burp can only send the whole log */
#define LAST_LINES_WAIT SECONDS(2)    /* burp writes them after the backup has become current */
#define SILENCE_MAX SECONDS(12)       /* burp can take 5 s to list a backup as running */

typedef enum { RUNNING, FINISHED, FAILED, STOPPED, DELETED } outcome_t;

typedef struct {
    target_t *target;
    query_t query;
    int64_t timestamp; /* tells the attempt from a later one of the same number; 0 at first */
    size_t lines_printed;
    size_t size;
    nanos_t alive_at; /* when the log last grew, or the backup was last seen running */
    bool was_missing; /* at the last look */
} tail_t;

static bool choose_unfinished(answer_t *answer, burpmq_t *mq, tail_t *tail)
{
    bytes_t client = tail->query.client;
    if (!answer_get(answer, mq, &(query_t){QUERY_CLIENT, client}))
        return false;
    JSON_FOREACH(backup, json_get(answer_client(answer), "backups")) {
        if (!backup_is_finished(backup)) {
            tail->query.backup = (uint32_t)json_integer(backup, "number");
            tail->timestamp = json_integer(backup, "timestamp");
            return true;
        }
    }
    return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND,
                   "no backup of %.*s is running. For an earlier one, add latest or its number",
                   BYTES_ARGS(client));
}

bool log_follow_check(const options_t *options, failure_t *failure)
{
    const char *log = options->value[OPTION_LOG];
    if (log && strcmp(log, "backup") != 0)
        return FAIL_AS(failure, BURPMQ_BAD_QUERY, "--follow is only for --log backup");
    return !bytes_are(bytes_of(options->words[1]), "failed") ||
           FAIL_AS(failure, BURPMQ_BAD_QUERY,
                   "the log of a failed attempt has ended, so leave out --follow");
}

static bool choose(answer_t *answer, burpmq_t *mq, tail_t *tail)
{
    const char *word = *tail->target->words;
    return word ? target_choose_backup(tail->target, word, &tail->query.backup, &answer->failure)
                : choose_unfinished(answer, mq, tail);
}

static void print_json(const tail_t *tail, const char *key, bytes_t value)
{
    fputs("{\"client\":", stdout);
    output_string(tail->query.client);
    printf(",\"backup\":%" PRIu32 ",\"%s\":", tail->query.backup, key);
    output_string(value);
    puts("}");
}

static void print_new_lines(tail_t *tail, bytes_t log, nanos_t now)
{
    for (size_t count = 1; log.size; count++, bytes_skip(&log, "\n")) {
        bytes_t line = bytes_take_until(&log, '\n');
        if (count <= tail->lines_printed)
            continue;
        tail->lines_printed = count;
        tail->alive_at = now;
        if (tail->target->options->value[OPTION_JSON]) {
            print_json(tail, "line", line);
        } else {
            output_text(line);
            putchar('\n');
        }
    }
}

static void add_line(void *log, bytes_t line)
{
    blob_add(log, line);
    blob_add(log, bytes_of("\n"));
}

/* The log alone decides nothing, since a file's name in a warning can pass for any line. */
static outcome_t judge(tail_t *tail, const answer_t *answer, bytes_t log, nanos_t now)
{
    if (backup_has_succeeded(answer_backup(answer))) {
        bool is_whole = backup_log_says(backup_log_last_attempt(log), "Backup completed");
        return is_whole || now >= tail->alive_at + LAST_LINES_WAIT ? FINISHED : RUNNING;
    }
    if (client_is_backing_up(answer_client(answer)))
        tail->alive_at = now;
    else if (backup_log_has_failed(log))
        return FAILED;
    return now >= tail->alive_at + SILENCE_MAX ? STOPPED : RUNNING;
}

/* `answer` has the log, or is not_found. One look may fall between two of burp's renames. */
static outcome_t take(tail_t *tail, const answer_t *answer, nanos_t now)
{
    int64_t timestamp = json_integer(answer_backup(answer), "timestamp");
    if (!tail->timestamp)
        tail->timestamp = timestamp;
    bool was_missing = tail->was_missing;
    tail->was_missing = !answer->json || timestamp != tail->timestamp;
    if (tail->was_missing)
        return was_missing ? DELETED : RUNNING;

    blob_t *log = blob_new();
    if (answer->list.size)
        log_lines_scan(answer->list, add_line, log);
    tail->size = log->size;
    print_new_lines(tail, blob_bytes(log), now);
    outcome_t outcome = judge(tail, answer, blob_bytes(log), now);
    blob_release(&log);
    return outcome;
}

static exit_code_t conclude(const tail_t *tail, outcome_t outcome)
{
    static const char *const remarks[] = {
        [FAILED] = "",
        [STOPPED] = ": it has stopped, and its log does not say why",
        [DELETED] = ": burp has deleted the attempt. `burpmq log CLIENT failed` may have its end",
    };
    if (tail->target->options->value[OPTION_JSON])
        print_json(tail, "outcome", bytes_of(outcome == FINISHED ? "finished" : "failed"));
    if (outcome == FINISHED)
        return CODE_DONE;
    output_note("backup %" PRIu32 " of %.*s has failed%s", tail->query.backup,
                BYTES_ARGS(tail->query.client), remarks[outcome]);
    return CODE_BACKUP_FAILED;
}

/* Once it has seen the backup, it rides out failures for as long as `outage_limit`. */
static exit_code_t watch(tail_t *tail, answer_t *answer, burpmq_t *mq, nanos_t outage_limit)
{
    for (nanos_t failing_since = NEVER;;) {
        nanos_t asked_at = clock_now();
        bool answered = answer_get_list(answer, mq, &tail->query);
        exit_code_t code = exit_code_of(answer->failure.status);
        nanos_t now = clock_now();
        if (answered || (tail->timestamp && code == CODE_NOT_FOUND)) {
            if (failing_since != NEVER)
                tail->alive_at = now; /* nobody saw whether it ran meanwhile */
            failing_since = NEVER;
            outcome_t outcome = take(tail, answer, now);
            if (!output_flush())
                return CODE_NO_ANSWER;
            if (outcome != RUNNING)
                return conclude(tail, outcome);
        } else {
            failing_since = MIN(failing_since, asked_at);
            if (!tail->timestamp || code != CODE_NO_ANSWER || now >= failing_since + outage_limit)
                return target_report(tail->target, &answer->failure);
        }
        nanos_t pause = PAUSE + (nanos_t)(tail->size >> 20) * PAUSE_PER_MEGABYTE;
        if (!output_wait(-1, clock_now() + pause))
            return CODE_NO_ANSWER;
    }
}

exit_code_t log_follow(target_t *target)
{
    burpmq_t *mq = target->mq;
    tail_t tail = {target, .alive_at = clock_now()};
    tail.query = (query_t){QUERY_LOG, bytes_of(target->client), .log = bytes_of("backup")};
    burpmq_set_max_age(mq, 0);
    nanos_t outage_limit = DEFAULT_TIMEOUT;
    answer_t answer = {.failure.status = BURPMQ_BAD_QUERY};
    exit_code_t code = setup_timeout(target->options, &outage_limit, &answer.failure.problem) &&
                               choose(&answer, mq, &tail)
                           ? watch(&tail, &answer, mq, outage_limit)
                           : target_report(target, &answer.failure);
    answer_clear(&answer);
    return code;
}
