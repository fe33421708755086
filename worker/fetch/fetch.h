/* The one way to ask burp, for callers and for the worker's own needs alike.
 *
 * A fetch is one query, with every waiter that wants its reply. Waiters are queued until a child is
 * free. The child then makes an attempt, and all the queued waiters of that fetch join it. A later
 * waiter joins too, if the attempt is recent enough for it. If the child is lost or stuck, the
 * waiters go back to the queue.
 *
 * A fetch owns its waiters, and lasts while it has a waiter or an attempt. No handler is called
 * from within fetch() or fetch_cancel(). A handler may cancel its own waiter, and start others. */
#pragma once

#include "base/clock.h"
#include "base/runtime/blob.h"
#include "proto/query.h"
#include "proto/status.h"
#include "worker/fetch/queue.h"

typedef struct fetcher fetcher_t;
typedef struct waiter waiter_t;
typedef struct attempt attempt_t;

typedef struct {
    status_t status;
    const char *text; /* after a failure */
    blob_t *reply;    /* after a success, unless a sink has had it. Share it to keep it */
    nanos_t asked_at;
    bool coalesced; /* another waiter has already had this result */
} fetch_result_t;

/* Takes a reply as it arrives, in place of a buffer, and checks it. */
typedef struct {
    void (*begin)(void *arg); /* it is called again for each attempt */
    void (*feed)(void *arg, bytes_t part);
    bool (*finish)(void *arg); /* returns whether the reply was valid JSON */
} sink_t;

typedef struct {
    /* The waiter is gone by then. */
    void (*done)(void *arg, const fetch_result_t *result, nanos_t now);

    /* A last chance to cancel a queued waiter before burp is asked. May be NULL. */
    void (*reconsider)(void *arg, nanos_t now);

    const sink_t *sink; /* or NULL. A fetch with a sink is not shared */
} fetch_handlers_t;

/* The worker's own fetches have no deadline to end them, so they fail once burp is overdue. */
typedef enum {
    FOR_CALLER,
    FOR_INDEX,
    FOR_UPKEEP, /* it is not shared, so the observer doesn't see it */
} purpose_t;

typedef struct {
    query_t query;
    nanos_t not_before; /* burp must be asked at this time or later */
    flow_t *flow;
    priority_t priority;
    lane_t lane; /* with LANE_PLAIN, the query decides */
    purpose_t purpose;
    bool ahead; /* of the flow's other waiters, because this one has already had to wait */
    const fetch_handlers_t *handlers;
    void *arg;
} fetch_spec_t;

fetcher_t *fetcher_new(void);

/* It must have no waiter or attempt left. */
void fetcher_destroy(fetcher_t **fetcher);

/* Copies the query. *handle is set to the waiter, and back to NULL when that is gone. */
void fetch(fetcher_t *fetcher, const fetch_spec_t *spec, waiter_t **handle, nanos_t now);

/* *handle may be NULL. */
void fetch_cancel(waiter_t **handle);

/* Whether a child is working on the waiter's query, or it still waits for one. */
bool fetch_is_under_way(const waiter_t *waiter);

/* Calls `reconsider` for all the queued waiters in a lane. */
void fetcher_reconsider(fetcher_t *fetcher, lane_t lane, nanos_t now);

/* The observer sees the result of each shared fetch before its waiters do, even if none is left. */
typedef void fetch_observer_fn(void *arg, const query_t *query, const fetch_result_t *result,
                               nanos_t now);
void fetcher_set_observer(fetcher_t *fetcher, fetch_observer_fn *observer, void *arg);

/* The rest is for the scheduler. */

const queue_t *fetcher_queue(const fetcher_t *fetcher);
void fetcher_tick(fetcher_t *fetcher, nanos_t now);
void fetcher_fail_queued(fetcher_t *fetcher, status_t status, const char *text, nanos_t now);

/* What a child is to do. It lasts until attempt_end. */
struct attempt {
    struct fetch *fetch;
    const query_t *query;
    lane_t lane;
    nanos_t asked_at;
    const sink_t *sink; /* NULL without one, and once its waiter has gone */
    void *sink_arg;
    purpose_t purpose;
    bool begun;  /* burp has marked the start of its reply */
    bool unread; /* the reply is of no use any more, and is to be thrown away */
    bool closed; /* its waiters have been queued again, and no other may join it */
};

/* Starts an attempt for the waiter whose turn it is in these lanes. NULL if there is none. */
attempt_t *attempt_start(fetcher_t *fetcher, lanes_t lanes, nanos_t now);

/* Ends all the waiters of its fetch that the attempt is recent enough for. */
void attempt_deliver(attempt_t *attempt, fetch_result_t result, nanos_t now);

/* Offers the waiters of a slow attempt to other children. Whichever reply comes first ends them. */
void attempt_hedge(attempt_t *attempt);

/* Whether it is the only attempt for its query. */
bool attempt_is_alone(const attempt_t *attempt);

/* Whether a caller that came before `moment` would take its reply. */
bool attempt_is_awaited(const attempt_t *attempt, nanos_t moment);

/* The query may have killed its child. Quarantines it, if it is for a log. */
void attempt_blame(attempt_t *attempt, nanos_t now);

/* The child died while it answered. A waiter fails once that has happened to it three times. */
void attempt_lose(attempt_t *attempt, const char *reason, nanos_t now);

/* The child took too long. The worker's own waiters fail, as they have no deadline to end them. */
void attempt_time_out(attempt_t *attempt, nanos_t now);

/* Queues the remaining waiters again. */
void attempt_end(attempt_t **attempt);
