/* burpmq log: one of a backup's logs, as text. */
#include <inttypes.h>

#include "client/cli/backup.h"
#include "client/cli/command.h"

static void print_line(void *arg, bytes_t line)
{
    output_text(line);
    putchar('\n');
}

static void print_json_line(void *arg, bytes_t line)
{
    size_t *printed = arg;
    fputs((*printed)++ ? "," : "", stdout);
    output_string(line);
}

static void print_json(const query_t *query, bytes_t log)
{
    fputs("{\"client\":", stdout);
    output_string(query->client);
    printf(",\"backup\":%" PRIu32 ",\"log\":", query->backup);
    output_string(query->log);
    fputs(",\"lines\":[", stdout);
    backup_scan_log(log, print_json_line, &(size_t){0});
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
    if (backup_choose(&answer, mq, &query, options->words[1]) &&
        answer_get_list(&answer, mq, &query) && !answer.list.size)
        explain_absence(&answer, &query);

    exit_code_t code = CODE_DONE;
    if (answer.failure.status != BURPMQ_OK)
        code = output_failure(options, &answer.failure);
    else if (options->value[OPTION_JSON])
        print_json(&query, answer.list);
    else
        backup_scan_log(answer.list, print_line, NULL);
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
