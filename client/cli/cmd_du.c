/* burpmq du: the sizes of a backup's folders, and how they have grown. */
#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/catalog/question.h"
#include "client/cli/catalog/usage.h"
#include "client/cli/command.h"

static bool ask(question_t *question, const options_t *options, burpmq_t *mq)
{
    target_t *target = &question->target;
    failure_t *failure = &question->failure;
    const char *other = options->value[OPTION_AGAINST], *levels = options->value[OPTION_DEPTH];
    int64_t depth = 1;
    if (levels && !value_count(levels, &depth, &failure->problem))
        return FAIL_AS(failure, BURPMQ_BAD_QUERY, "--depth %s", failure->problem.text);
    const char *path;
    uint32_t backup, against = 0;
    if (!target_open(target, options, mq, failure) ||
        !target_choose_backup(target, target_take_backup_word(target), &backup, failure) ||
        !target_take_path(target, &path, failure) ||
        (other && !target_choose_backup(target, other, &against, failure)))
        return false;
    if (path && isdigit((unsigned char)*path))
        return FAIL_AS(failure, BURPMQ_BAD_QUERY,
                       "\"%s\" is not a path. To compare two backups, use --against", path);
    FILE *params = question_begin_params(question);
    fprintf(params, ",\"backup\":%" PRIu32 ",\"depth\":%" PRId64, backup, depth);
    if (against)
        fprintf(params, ",\"against\":%" PRIu32, against);
    question_write_folder(params, path);
    question_send(question, target->server, params);
    return true;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"du"};
    if (ask(&question, options, mq)) {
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
    .arguments = "CLIENT [N] [PATH]",
    .least = 1,
    .most = 3,
    .summary = "show which folders are largest, or have grown",
    .details = "Shows the size of each folder in PATH, largest first, and then their total. With\n"
               "--against, those that have grown most since backup M come first. A folder's size\n"
               "is that of the regular files below it, before compression.\n\n"
               "It first waits until the backups have been catalogued.",
    .examples = "du web1 /var\n"
                "du web1 --against 2026-01-31 --depth 3",
    .options = OPTIONS_FOR_CATALOG | WITH(AGAINST) | WITH(DEPTH),
    .run = run,
};
