/* A place for one child. The pool fills and empties seats, the service gives them attempts, and the
 * client_list follows how current each child's view of the clients is. */
#pragma once

#include "worker/burp/browse_guard.h"
#include "worker/burp/monitor.h"
#include "worker/fetch/attempt.h"

typedef struct {
    /* The pool's. */
    struct pool *pool;
    enum { SEAT_EMPTY, SEAT_CONNECTING, SEAT_WARMING, SEAT_READY, SEAT_STOPPING } state;
    child_t *child;
    uint64_t serial; /* of the child */
    nanos_t since;   /* when it was started, or stopped */
    nanos_t expires_at;
    bool retiring; /* it finishes its attempt and is then replaced */

    /* The service's. */
    attempt_t *attempt;
    nanos_t idle_since;
    browse_guard_t browsed;

    /* The client_list's. */
    nanos_t scanned_at; /* the child has read the set of clients at this time or later */
    bool resting;       /* it gets no attempt until it has had the time to read them again */
} seat_t;

typedef struct {
    seat_t at[POOL_MAX];
    size_t count; /* those after these are empty */
} seats_t;

#define SEATS_FOREACH(seat, seats)                                                              \
    for (__typeof__(&(seats)->at[0]) seat = (seats)->at; (seat) < (seats)->at + (seats)->count; \
         (seat)++)

/* Whether its child can be counted on to answer, now or after its attempt. */
static inline bool seat_serves(const seat_t *seat, nanos_t now)
{
    return seat->state == SEAT_READY && !seat->retiring &&
           !(seat->attempt && attempt_is_ignored(seat->attempt, now));
}

static inline bool seat_is_free(const seat_t *seat)
{
    return seat->state == SEAT_READY && !seat->attempt && !seat->retiring && !seat->resting;
}

static inline bool seat_browses(const seat_t *seat)
{
    return seat->attempt && seat->attempt->lane == LANE_HEAVY;
}
