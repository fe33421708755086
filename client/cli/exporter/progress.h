/* The progress of running backups, which is in burp's list of clients and not in the verdicts. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/health/survey.h"
#include "client/cli/top/actions.h"

/* That of one server. Start from {0}. It lasts until the process ends. */
typedef struct {
    answer_t list;
    top_actions_t actions; /* they point into the list */
} progress_t;

/* Asks c: of each server at which the survey found a backup running, and waits for the answers.
 * Returns one for each of the survey's servers, clear if it was not asked. Free the array. */
MUST_CHECK answer_t *progress_ask(const health_t *health, burpmq_t *mq);

/* Takes over one of those answers, and leaves the caller's copy clear. */
void progress_take(progress_t *progress, answer_t *list, nanos_t now);

/* The client's running backup, or NULL. */
const top_action_t *progress_of(const progress_t *progress, const verdict_t *client);
