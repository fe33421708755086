/* One burp client's attempts in the period. They are summed as they arrive, in any order, and all
 * that is kept of each is a hash of its id. */
#pragma once

#include "client/cli/health/verdict.h"
#include "client/cli/report/period.h"
#include "client/cli/report/totals.h"

enum { DAY_SUCCEEDED = 1, DAY_FAILED = 2 };

/* A finished backup. `ended` is 0 if there is none. */
typedef struct {
    int64_t ended, number, bytes;
} backup_size_t;

/* A day or a week of a chart. */
typedef struct {
    backup_size_t last;
    int64_t longest; /* in seconds, or -1 */
    uint32_t succeeded, failed;
} column_t;

typedef struct {
    bytes_t name;             /* ended by NUL */
    const verdict_t *verdict; /* NULL if `health` gave none */
    bool removed;
    totals_t totals;
    backup_size_t first, last; /* of those that give a size */
    int64_t last_failure;      /* or -1 */
    char *cause;               /* of that failure, or NULL */
    uint64_t *ids;             /* one for each attempt, sorted */
    uint8_t *days;             /* a set of DAY_ for each; NULL unless the report is drawn */
    column_t *columns;         /* likewise */
} history_t;

MUST_CHECK history_t *history_new(const char *name, const period_t *period, bool drawn);
void history_destroy(history_t **history_p);

/* Counts a backup_finished or backup_failed, unless it is outside the period or a repeat. */
void history_count(history_t *history, const period_t *period, const json_t *event, bool succeeded);

/* Completes the totals, after the last event. */
void history_finish(history_t *history);

/* The verdict's own, or what stands in for it once the client has been removed. */
const char *history_state(const history_t *history);
const char *history_note(const history_t *history);

/* The labels with commas between. Free it. */
MUST_CHECK char *history_labels(const history_t *history);
