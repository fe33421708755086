/* burpmq du: the sizes of a backup's folders, and how they have grown. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/catalog/question.h"
#include "client/cli/catalog/usage.h"
#include "client/cli/command.h"

static bool ask(question_t *question)
{
    const options_t *options = question->options;
    const char *other = options->value[OPTION_AGAINST], *levels = options->value[OPTION_DEPTH];
    int64_t depth = 1;
    uint32_t backup, against = 0;
    if (levels && !value_count(levels, &depth, &question->failure.problem))
        return FAIL_AS(&question->failure, BURPMQ_BAD_QUERY, "--depth %s",
                       question->failure.problem.text);
    if (!question_read_client(question) ||
        !question_read_backup(question, options->words[1], &backup) ||
        (other && !question_read_backup(question, other, &against)))
        return false;
    FILE *params = question_begin_params(question);
    fprintf(params, ",\"backup\":%" PRIu32 ",\"depth\":%" PRId64, backup, depth);
    if (against)
        fprintf(params, ",\"against\":%" PRIu32, against);
    question_write_folder(params, options->words[2]);
    question_send(question, question->server, params);
    return true;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"du", options, mq};
    if (ask(&question)) {
        usage_t usage = {
            .out = stdout,
            .is_json = options->value[OPTION_JSON],
            .has_bars = isatty(STDOUT_FILENO),
            .is_comparison = options->value[OPTION_AGAINST],
        };
        question_receive(&question, usage_add, &usage);
        usage_end(&usage, question_is_complete(&question));
    }
    return question_end(&question);
}

const command_t command_du = {
    .name = "du",
    .arguments = "CLIENT N [PATH]",
    .least = 2,
    .most = 3,
    .summary = "show which folders of backup N are largest, or grew",
    .details = "Shows the size of each folder in PATH, largest first, and then their total. With\n"
               "--against, those that have grown most since backup M come first. A size is that\n"
               "of the regular files below the folder, before compression. Either backup may be\n"
               "`latest`, and CLIENT may be SERVER/CLIENT.\n\n"
               "It first waits until the backups have been catalogued.",
    .options = OPTIONS_FOR_CATALOG | WITH(AGAINST) | WITH(DEPTH),
    .run = run,
};
