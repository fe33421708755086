/* What the commands that take CLIENT and N have in common. */
#pragma once

#include "base/value.h"
#include "client/cli/answer.h"
#include "client/cli/scan.h"
#include "proto/flags.h"

/* Sets query->backup from what the user typed: a number, or "latest", which costs a query about
 * query->client. A failure is left in *answer. */
MUST_CHECK bool backup_choose(answer_t *answer, burpmq_t *mq, query_t *query, const char *word);

/* Reads the first argument as setup_client does, and sets the handle's server. */
MUST_CHECK bool backup_read_client(const options_t *options, burpmq_t *mq, char server[NAME_SIZE],
                                   const char **client, failure_t *failure);

/* As backup_choose, with the failure explained. */
MUST_CHECK bool backup_read_number(burpmq_t *mq, const char *client, const char *word,
                                   uint32_t *number, failure_t *failure);

/* The failure, or if burp hides the client from the monitor, that as its cause. */
failure_t backup_explain(burpmq_t *mq, const char *client, const failure_t *failure);

/* As output_failure, after backup_explain for CLIENT. */
MUST_CHECK exit_code_t backup_report_failure(const options_t *options, burpmq_t *mq,
                                             const failure_t *failure);

/* Calls `fn` for each line of a log, given burp's array of them. Joins the lines that burp cut. */
void backup_scan_log(bytes_t list, string_fn *fn, void *arg);
