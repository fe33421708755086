/* burpmq log: one of a backup's logs, as text. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "client/cli/backup.h"
#include "client/cli/command.h"

static void print_text(bytes_t log)
{
    for (; log.size; bytes_skip(&log, "\n")) {
        output_text(bytes_take_until(&log, '\n'));
        putchar('\n');
    }
}

static void print_json(const query_t *query, bytes_t log)
{
    fputs("{\"client\":", stdout);
    output_string(query->client);
    printf(",\"backup\":%" PRIu32 ",\"log\":", query->backup);
    output_string(query->log);
    fputs(",\"lines\":[", stdout);
    while (log.size) {
        output_string(bytes_take_until(&log, '\n'));
        bytes_skip(&log, "\n");
        fputs(log.size ? "," : "", stdout);
    }
    puts("]}");
}

static void explain_absence(answer_t *answer, const query_t *query)
{
    problem_t *problem = &answer->failure.problem;
    answer->failure.status = BURPMQ_NOT_FOUND;
    problem_set(problem, "backup %" PRIu32 " of %.*s has no %.*s log", query->backup,
                BYTES_ARGS(query->client), BYTES_ARGS(query->log));
    const char *lead = ". It has: ";
    JSON_FOREACH(name, json_get(json_get(answer_backup(answer), "logs"), "list")) {
        problem_set(problem, "%s%s%s", problem->text, lead, name->value.data);
        lead = ", ";
    }
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    const char *name = options->value[OPTION_LOG] ? options->value[OPTION_LOG] : "backup";
    query_t query = {
        .kind = QUERY_LOG, .client = bytes_of(options->words[0]), .log = bytes_of(name)};
    answer_t answer = {0};
    char *log = NULL;
    if (backup_choose(&answer, mq, &query, options->words[1]) && answer_get(&answer, mq, &query)) {
        log = backup_log(answer_backup(&answer), name);
        if (!log)
            explain_absence(&answer, &query);
    }

    exit_code_t code = CODE_DONE;
    if (!log)
        code = output_failure(options, &answer.failure);
    else if (options->value[OPTION_JSON])
        print_json(&query, bytes_of(log));
    else
        print_text(bytes_of(log));
    free(log);
    answer_clear(&answer);
    return code;
}

const command_t command_log = {
    .name = "log",
    .arguments = "CLIENT N",
    .least = 2,
    .most = 2,
    .summary = "print a log of backup N, which may be `latest`",
    .details = "Prints a log of backup N. `latest` is the newest finished backup.",
    .options = OPTIONS_TO_ASK | WITH(LOG),
    .run = run,
};
