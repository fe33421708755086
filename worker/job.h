/* One query that a child is answering, and its reply so far, which is checked as it comes. */
#pragma once

#include <yajl/yajl_parse.h>

#include "base/clock.h"
#include "base/problem.h"
#include "proto/status.h"
#include "worker/blob.h"

#define JOB_NO_SUCH_CLIENT "Could not find client" /* how burp's warning starts */

/* Which children may run a query. */
typedef enum {
    LANE_PLAIN,   /* any */
    LANE_HEAVY,   /* any but the lister: it can take minutes, or has killed a child before */
    LANE_LISTING, /* the lister alone: `c:` */
    LANE_PARKED,  /* none: a path with a newline, which only a file index can list */
    LANE_COUNT,
} lane_t;

typedef struct job {
    struct topic *topic; /* NULL for upkeep, and once the requests have been let go */
    lane_t lane;
    nanos_t asked_at;
    nanos_t overdue_at;
    bool for_index; /* it is the indexer's */
    bool begun;
    bool hedged;   /* its requests have been offered to other children */
    blob_t *reply; /* NULL once it is being thrown away */
    yajl_handle checker;
    bool invalid;
} job_t;

job_t *job_new(struct topic *topic, lane_t lane, nanos_t limit, nanos_t now);
void job_destroy(job_t **job);

/* False if there is no memory for it. */
MUST_CHECK bool job_feed(job_t *job, bytes_t part);

/* Lets the rest of the reply pass unread. */
void job_discard(job_t *job);

/* What the whole reply comes to. If `invalid` is set afterwards, burp is about to exit. */
MUST_CHECK status_t job_conclude(job_t *job, problem_t *problem);

/* burp marks the start of a reply before it does any work, so a child that hasn't is stuck. */
static inline bool job_is_ignored(const job_t *job, nanos_t now)
{
    return !job->begun && now >= job->asked_at + MILLISECONDS(2500);
}
