/* burpmq history: the versions of one file. */
#include "client/cli/catalog/question.h"
#include "client/cli/catalog/versions.h"
#include "client/cli/command.h"

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"history"};
    if (!target_open(&question.target, options, mq, &question.failure))
        return question_end(&question);
    const char *path = options->words[1];
    FILE *params = question_begin_params(&question);
    fputs(",\"path\":", params);
    json_write_string(params, bytes_of(path));
    question_send(&question, question.target.server, params);

    versions_t versions = {stdout, .shows_owner = true};
    question_receive(&question, options->value[OPTION_JSON] ? question_print_json : versions_print,
                     &versions);
    versions_end(&versions);
    if (!question.result_count && question_is_complete(&question))
        (void)FAIL_AS(&question.failure, BURPMQ_NOT_FOUND,
                      "no backup of %s has %s. Give the whole path, or try `burpmq find`",
                      question.target.client, path);
    return question_end(&question);
}

const command_t command_history = {
    .name = "history",
    .arguments = "CLIENT PATH",
    .least = 2,
    .most = 2,
    .summary = "list the versions of a file",
    .details = "Prints each version of PATH, oldest first, with the backups that hold it. It\n"
               "ends with the command that gets the newest back. PATH is a whole path, such as\n"
               "/etc/hosts or C:/Data/notes.txt.\n\n"
               "It first waits for the backups that have not been catalogued. The exit code is 1\n"
               "if no backup has PATH, and 3 if a backup could not be searched.",
    .examples = "history web1 /etc/hosts",
    .options = OPTIONS_FOR_CATALOG,
    .run = run,
};
