/* burpmq diff: what differs between two backups of a client. */
#include <inttypes.h>

#include "client/cli/catalog/changes.h"
#include "client/cli/catalog/question.h"
#include "client/cli/command.h"

/* Without M it compares with the latest backup, and without N with the one before that. */
static bool ask(question_t *question)
{
    target_t *target = &question->target;
    failure_t *failure = &question->failure;
    const char *first = target_take_backup_word(target), *second = target_take_backup_word(target);
    const char *path;
    uint32_t from, to;
    if (!target_take_path(target, &path, failure) ||
        !target_choose_backup(target, second, &to, failure) ||
        !(first ? target_choose_backup(target, first, &from, failure)
                : target_choose_previous(target, to, &from, failure)))
        return false;
    if (from == to && !second)
        return FAIL_AS(failure, BURPMQ_BAD_QUERY,
                       "backup %" PRIu32 " is the latest. Name an earlier one to compare it with, "
                       "or none for the one before it",
                       to);
    FILE *params = question_begin_params(question);
    fprintf(params, ",\"from\":%" PRIu32 ",\"to\":%" PRIu32, from, to);
    question_write_folder(params, path);
    question_send(question, target->server, params);
    return true;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"diff"};
    if (!target_open(&question.target, options, mq, &question.failure) || !ask(&question))
        return question_end(&question);
    bool is_json = options->value[OPTION_JSON];
    changes_t changes = {stdout};
    question_receive(&question, is_json ? question_print_json : changes_print, &changes);
    if (!is_json && question_is_complete(&question))
        changes_print_totals(&changes);
    return question_end(&question);
}

const command_t command_diff = {
    .name = "diff",
    .arguments = "CLIENT [N [M]] [PATH]",
    .least = 1,
    .most = 4,
    .summary = "list what changed between two backups",
    .details = "Lists what was added, removed or modified from backup N to backup M, and what\n"
               "only has other attributes. It ends with totals. M is by default the latest\n"
               "backup, and N the one before that. With PATH, it compares only that file or\n"
               "folder.\n\n"
               "It first waits until both backups have been catalogued. The exit code is 0\n"
               "whether they differ or not.",
    .examples = "diff web1\n"
                "diff web1 2026-01-31 latest /etc",
    .options = OPTIONS_FOR_CATALOG,
    .run = run,
};
