/* The worker's verdict on one burp client: a row of the method `health`. */
#pragma once

#include "base/runtime/json.h"

/* In the order of check's performance data, so add new states at the end. */
typedef enum {
    VERDICT_GOOD,
    VERDICT_OLD,
    VERDICT_EMPTY,
    VERDICT_NEVER,
    VERDICT_RUNNING,
    VERDICT_FAILED,
    VERDICT_SHRUNK,
    VERDICT_UNKNOWN,
    VERDICT_STATE_COUNT
} verdict_state_t;

/* From the least urgent to the most. */
typedef enum { SEVERITY_OK, SEVERITY_WARNING, SEVERITY_UNKNOWN, SEVERITY_CRITICAL } severity_t;

/* Its strings may hold any bytes. A figure that the row doesn't give is -1. */
typedef struct {
    char *name, *note, *run_status;
    char *labels;          /* a JSON array */
    char *state_name;      /* as the worker spells it */
    verdict_state_t state; /* VERDICT_UNKNOWN also for a state that a later release has added */
    severity_t severity;
    int64_t warn, crit;
    double verdict_age;
    bool unfinished;              /* burp lists a backup that is running, or was abandoned */
    int64_t failures, counted_by; /* failed attempts, and the journal that has counted them */

    int64_t number; /* of the last good backup, which the rest describe; 0 if there is none */
    int64_t timestamp, ended, files, bytes, received, seconds, warnings;
} verdict_t;

/* Copies what it needs. The text that the row was parsed from must still exist. */
MUST_CHECK verdict_t verdict_read(const json_t *row);
void verdict_clear(verdict_t *verdict);

/* Each reads one member of a row. A word that this release doesn't know counts as unknown. */
verdict_state_t verdict_state_of(const json_t *row);
severity_t verdict_severity_of(const json_t *row);

const char *verdict_state_name(verdict_state_t state);
const char *severity_name(severity_t severity);

/* The exit code of a Nagios plugin. */
int severity_code(severity_t severity);
