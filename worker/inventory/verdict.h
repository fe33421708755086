/* Is this machine backed up? The one set of rules behind every program that says so, which
 * docs/health.md describes. It reads no clock, asks nothing and prints nothing. */
#pragma once

#include "base/problem.h"
#include "conf/health.h"
#include "worker/inventory/history.h"

/* What is known of one client. */
typedef struct {
    bool listed; /* false if it is not known which backups it has now */
    backup_key_t latest;
    int64_t ended;
    figures_t figures;
    usual_t usual;
    bool running;  /* a backup is unfinished */
    char *failure; /* the cause of a failure that still counts, or NULL */
    char *doubt;   /* why its backups or their figures are not known, or NULL */
} evidence_t;

/* What the finished backups alone show. */
evidence_t evidence_of(const history_t *history);

typedef struct {
    const char *state;
    const char *severity;
    problem_t note; /* any bytes */
} verdict_t;

/* `now` is in seconds since 1970. */
verdict_t verdict_of(const evidence_t *evidence, const health_limits_t *limits, int64_t now);
