/* burpmq find: the versions of the files that match a pattern, on every server at once. */
#include <fnmatch.h>
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "client/cli/catalog/question.h"
#include "client/cli/catalog/versions.h"
#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/when.h"

/* Removes the next of --client's globs. Returns the part of it that is about clients, or nothing
 * if it is SERVER/CLIENT and about other servers. */
static bytes_t take_glob(bytes_t *globs, const char *server)
{
    bytes_t glob = bytes_take_until(globs, ',');
    bytes_skip(globs, ",");
    if (!bytes_hold(glob, '/'))
        return glob;
    char *servers = must_copy(bytes_take_until(&glob, '/'));
    bool applies = fnmatch(servers, server, 0) == 0;
    free(servers);
    return applies ? bytes_after(glob, 1) : (bytes_t){0};
}

static bool is_chosen(bytes_t globs, const char *server)
{
    bool chosen = !globs.size;
    while (globs.size && !chosen)
        chosen = take_glob(&globs, server).size > 0;
    return chosen;
}

static void write_clients(FILE *params, bytes_t globs, const char *server)
{
    fputs(",\"clients\":[", params);
    for (const char *lead = ""; globs.size;) {
        bytes_t glob = take_glob(&globs, server);
        if (glob.size) {
            fputs(lead, params);
            json_write_string(params, glob);
            lead = ",";
        }
    }
    fputc(']', params);
}

static void ask(question_t *question, const char *server, int64_t since)
{
    const options_t *options = question->target.options;
    bytes_t globs = bytes_of(options->value[OPTION_CLIENT]);
    if (!is_chosen(globs, server))
        return;
    FILE *params = question_begin_params(question);
    fputs(",\"pattern\":", params);
    json_write_string(params, bytes_of(options->words[0]));
    if (options->value[OPTION_IGNORE_CASE])
        fputs(",\"ignore_case\":true", params);
    if (since)
        fprintf(params, ",\"since\":%" PRId64, since);
    if (globs.size)
        write_clients(params, globs, server);
    question_send(question, server, params);
}

static bool ask_every_server(question_t *question, int64_t since)
{
    answer_t status = {0};
    JSON_FOREACH(server, fleet_servers(&status, question->target.mq))
        ask(question, json_text(server, "name"), since);
    question->failure = status.failure;
    answer_clear(&status);
    return question->failure.status == BURPMQ_OK;
}

static bool start(question_t *question)
{
    const options_t *options = question->target.options;
    const char *server = options->value[OPTION_SERVER], *when = options->value[OPTION_SINCE];
    failure_t *failure = &question->failure;
    int64_t since = 0;
    if (!*options->words[0])
        return FAIL_AS(failure, BURPMQ_BAD_QUERY, "the pattern cannot be empty");
    if (when && !when_parse(when, time(NULL), &since, &failure->problem))
        return FAIL_AS(failure, BURPMQ_BAD_QUERY, "--since %s", failure->problem.text);
    if (server)
        ask(question, server, since);
    else if (!ask_every_server(question, since))
        return false;
    return question->part_count ||
           FAIL_AS(failure, BURPMQ_NOT_FOUND, "no server matches --client %s",
                   options->value[OPTION_CLIENT]);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"find", {options, mq}};
    if (!start(&question))
        return question_end(&question);
    versions_t versions = {stdout};
    question_receive(&question, options->value[OPTION_JSON] ? question_print_json : versions_print,
                     &versions);
    versions_end(&versions);
    bool is_narrowed = options->value[OPTION_CLIENT] || options->value[OPTION_SINCE];
    if (question_is_complete(&question))
        fleet_check_filters(mq, options->value[OPTION_SERVER], options);
    if (!question.result_count && question_is_complete(&question))
        (void)FAIL_AS(&question.failure, BURPMQ_NOT_FOUND, "nothing matches \"%s\" in %s%s",
                      options->words[0], is_narrowed ? "the chosen backups" : "any backup",
                      options->value[OPTION_IGNORE_CASE] ? "" : ". With -i, case would not matter");
    return question_end(&question);
}

const command_t command_find = {
    .name = "find",
    .arguments = "PATTERN",
    .least = 1,
    .most = 1,
    .summary = "find files in every backup of every client",
    .details = "Searches every server, and prints each version of each match once, with its\n"
               "size, its time and the backups that hold it. It ends with the command that gets\n"
               "the newest back.\n\n"
               "PATTERN is matched against names, or against whole paths if it has a /. Plain\n"
               "text matches any part. A glob, such as '*.odt' or 'etc/*/[a-m]?.conf', must\n"
               "match all of the name, or the path from any folder on.\n\n"
               "It first waits for the backups that have not been catalogued. The exit code is 1\n"
               "if nothing matches, and 3 if a backup or a server could not be searched.",
    .examples = "find budget\n"
                "find '*.pst' -i --client 'laptop*' --since 30d",
    .options = OPTIONS_FOR_CATALOG | WITH(CLIENT) | WITH(IGNORE_CASE) | WITH(SINCE),
    .run = run,
};
