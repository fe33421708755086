/* What burp's replies say about a backup. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/scan.h"
#include "proto/flags.h"

/* The client's newest finished backup, or NULL. */
const json_t *backup_latest(const json_t *client);

/* Sets query->backup from what the user typed: a number, or "latest", which costs a query about
 * query->client. A failure is left in *answer. */
MUST_CHECK bool backup_choose(answer_t *answer, burpmq_t *mq, query_t *query, const char *word);

/* Calls `fn` for each line of a log, given burp's array of them. Joins the lines that burp cut. */
void backup_scan_log(bytes_t list, string_fn *fn, void *arg);

/* The log that came with the backup, with each line whole and ended by a newline, or NULL. */
MUST_CHECK char *backup_log(const json_t *backup, const char *name);

/* A field of one of the counters in a backup's stats, or in a running action. burp leaves out
 * what is 0. The result is small enough to be summed, or multiplied by 100. */
int64_t backup_counter(const json_t *holder, const char *name, const char *field);

/* Each is -1 where it is unknown. */
typedef struct {
    int64_t files;
    int64_t bytes;
    int64_t seconds;
    int64_t warnings;
} backup_stats_t;

/* From the backup_stats that came with the backup, which may be NULL. */
backup_stats_t backup_stats(const json_t *backup);
