/* One query that a child is answering, and its reply so far, which is checked as it comes. */
#pragma once

#include <yajl/yajl_parse.h>

#include "base/clock.h"
#include "base/problem.h"
#include "base/runtime/blob.h"
#include "proto/status.h"

#define ATTEMPT_NO_SUCH_CLIENT "Could not find client" /* how burp's warning starts */

/* Which children may run a query. */
typedef enum {
    LANE_PLAIN,   /* any */
    LANE_HEAVY,   /* any but the primary: it can take minutes, or has killed a child before */
    LANE_LISTING, /* the primary alone: `c:` */
    LANE_PARKED,  /* none: a path with a newline, which only a file index can list */
    LANE_COUNT,
} lane_t;

typedef struct attempt {
    struct fetch *fetch; /* NULL for upkeep, and once the requests have been let go */
    lane_t lane;
    nanos_t asked_at;
    nanos_t overdue_at;
    bool for_index; /* it is the indexer's */
    bool begun;
    bool hedged;   /* its requests have been offered to other children */
    blob_t *reply; /* NULL once it is being thrown away */
    yajl_handle checker;
    bool invalid;
} attempt_t;

attempt_t *attempt_new(struct fetch *fetch, lane_t lane, nanos_t limit, nanos_t now);
void attempt_destroy(attempt_t **attempt);

/* False if there is no memory for it. */
MUST_CHECK bool attempt_feed(attempt_t *attempt, bytes_t part);

/* Lets the rest of the reply pass unread. */
void attempt_discard(attempt_t *attempt);

/* What the whole reply comes to. If `invalid` is set afterwards, burp is about to exit. */
MUST_CHECK status_t attempt_conclude(attempt_t *attempt, problem_t *problem);

/* burp marks the start of a reply before it does any work, so a child that hasn't is stuck. */
static inline bool attempt_is_ignored(const attempt_t *attempt, nanos_t now)
{
    return !attempt->begun && now >= attempt->asked_at + MILLISECONDS(2500);
}
