/* burpmq diff: what differs between two backups of a client. */
#include <inttypes.h>

#include "client/cli/catalog/changes.h"
#include "client/cli/catalog/question.h"
#include "client/cli/command.h"

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    question_t question = {"diff", options, mq};
    uint32_t from, to;
    if (!question_read_client(&question) ||
        !question_read_backup(&question, options->words[1], &from) ||
        !question_read_backup(&question, options->words[2], &to))
        return question_end(&question);
    FILE *params = question_begin_params(&question);
    fprintf(params, ",\"from\":%" PRIu32 ",\"to\":%" PRIu32, from, to);
    question_write_folder(params, options->words[3]);
    question_send(&question, question.server, params);

    bool is_json = options->value[OPTION_JSON];
    changes_t changes = {stdout};
    question_receive(&question, is_json ? question_print_json : changes_print, &changes);
    if (!is_json && question_is_complete(&question))
        changes_print_totals(&changes);
    return question_end(&question);
}

const command_t command_diff = {
    .name = "diff",
    .arguments = "CLIENT N M [PATH]",
    .least = 3,
    .most = 4,
    .summary = "list what changed from backup N to backup M",
    .details = "Lists what was added, removed or modified from backup N to backup M, and what\n"
               "only has other attributes, and ends with totals. With PATH, it compares only\n"
               "that and what is below it. Either backup may be `latest`, and CLIENT may be\n"
               "SERVER/CLIENT.\n\n"
               "It first waits until both backups have been catalogued. The exit code is 0\n"
               "whether they differ or not.",
    .options = OPTIONS_FOR_CATALOG,
    .run = run,
};
