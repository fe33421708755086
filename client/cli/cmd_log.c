/* burpmq log: one of a backup's logs, as text. */
#include <inttypes.h>

#include "client/cli/command.h"
#include "client/cli/log_follow.h"
#include "client/cli/log_lines.h"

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

/* `failure` is the reply of that method, or NULL for a log that burp still has. */
static void print_log(const options_t *options, const query_t *query, bytes_t lines,
                      const json_t *failure)
{
    void (*scan)(bytes_t, string_fn *, void *) = failure ? scan_strings : log_lines_scan;
    if (!options->value[OPTION_JSON]) {
        scan(lines, print_line, NULL);
        return;
    }
    fputs("{\"client\":", stdout);
    output_string(query->client);
    printf(",\"backup\":%" PRIu32 ",\"log\":", query->backup);
    output_string(query->log);
    if (failure) {
        output_figure("timestamp", answer_figure(failure, "timestamp"));
        output_member("cause", json_text(failure, "cause"));
    }
    fputs(",\"lines\":[", stdout);
    scan(lines, print_json_line, &(size_t){0});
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

/* Whoever asks for "the log" of a client that is failing wants to know that this is not it. */
static void mention_later_failure(const target_t *target, uint32_t shown)
{
    answer_t last = {0};
    if (answer_call(&last, target->mq, "failure", target->client, NULL) &&
        json_integer(last.json, "number") > shown && output_flush())
        output_note("that was backup %" PRIu32
                    ". A later attempt has failed: for its log, add `failed`",
                    shown);
    answer_clear(&last);
}

static void show_backup(target_t *target, query_t *query, answer_t *answer)
{
    if (!target_choose_backup(target, *target->words, &query->backup, &answer->failure) ||
        !answer_get_list(answer, target->mq, query))
        return;
    if (answer->list.size)
        print_log(target->options, query, answer->list, NULL);
    else
        explain_absence(answer, query);
    if (answer->list.size && !*target->words && !target->options->value[OPTION_JSON])
        mention_later_failure(target, query->backup);
}

static void show_failure(const target_t *target, query_t *query, answer_t *answer)
{
    if (!bytes_are(query->log, "backup")) {
        answer->failure = (failure_t){BURPMQ_BAD_QUERY, {"a failed attempt has only --log backup"}};
        return;
    }
    if (!answer_call(answer, target->mq, "failure", target->client, NULL))
        return;
    const json_t *lines = json_get(answer->json, "lines");
    query->backup = (uint32_t)json_integer(answer->json, "number");
    if (json_first(lines)) {
        print_log(target->options, query, lines->span, answer->json);
        return;
    }
    answer->failure.status = BURPMQ_NOT_FOUND;
    problem_set(&answer->failure.problem,
                "backup %" PRIu32 " of %.*s failed, but the worker has no log of it: %s",
                query->backup, BYTES_ARGS(query->client), json_text(answer->json, "cause"));
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    answer_t answer = {0};
    target_t target;
    if ((options->value[OPTION_FOLLOW] && !log_follow_check(options, &answer.failure)) ||
        !target_open(&target, options, mq, &answer.failure))
        return output_failure(options, &answer.failure);
    if (options->value[OPTION_FOLLOW])
        return log_follow(&target);
    const char *name = options->value[OPTION_LOG] ? options->value[OPTION_LOG] : "backup";
    query_t query = {QUERY_LOG, bytes_of(target.client), .log = bytes_of(name)};
    if (bytes_are(bytes_of(*target.words), "failed"))
        show_failure(&target, &query, &answer);
    else
        show_backup(&target, &query, &answer);
    exit_code_t code =
        answer.failure.status == BURPMQ_OK ? CODE_DONE : target_report(&target, &answer.failure);
    answer_clear(&answer);
    return code;
}

const command_t command_log = {
    .name = "log",
    .arguments = "CLIENT [N]",
    .least = 1,
    .most = 2,
    .summary = "print a backup's log, or follow that of a running one",
    .details = "Prints a log of backup N. With `failed` for N, it prints the log of the last\n"
               "attempt that failed, which the worker keeps after burp has deleted it.\n\n"
               "With --follow, N is by default the running backup. Its log is printed as it\n"
               "grows, and the exit code is 0 once it has finished, or 5 if it has failed.",
    .examples = "log web1\n"
                "log web1 failed",
    .options = OPTIONS_TO_ASK | WITH(LOG) | WITH(FOLLOW),
    .run = run,
};
