/* One of the pool's children. The pool starts and stops it, and the scheduler acquires it for one
 * query at a time. docs/architecture.md has a diagram of its states. */
#pragma once

#include "proto/query.h"
#include "worker/burp/monitor.h"
#include "worker/common/context.h"

typedef struct child child_t;

typedef enum {
    CHILD_CONNECTING,
    CHILD_WARMING, /* the server has let it in, and is loading its clients */
    CHILD_IDLE,
    CHILD_BUSY,
    CHILD_STOPPING, /* it has been killed, and not yet reaped */
} child_state_t;

/* The child's state has already changed, except on MONITOR_ENDED and MONITOR_FAILED. Those leave it
 * to the handler to release or stop the child. */
typedef void child_handler_fn(void *arg, child_t *child, monitor_event_t event, bytes_t part,
                              nanos_t now);

typedef struct {
    size_t slot;     /* below POOL_MAX, and shared with no other child that exists */
    uint64_t serial; /* counted from 1, and never reused */
} child_id_t;

/* For the pool. `shim` is as for monitor_start. */
MUST_CHECK child_t *child_start(context_t *context, child_id_t id, int shim,
                                child_handler_fn *handler, void *arg, nanos_t now,
                                problem_t *problem);
void child_stop(child_t *child, nanos_t now);

/* Destroys a stopped child if its process has ended. */
MUST_CHECK bool child_reap(child_t **child);

/* Destroys the child, and kills its process without waiting for that. */
void child_destroy(child_t **child);

/* Sends the query to a free child. A `heavy` query may take minutes, or may kill the child. */
void child_acquire(child_t *child, const query_t *query, bool heavy, nanos_t timeout, nanos_t now);
void child_release(child_t *child, nanos_t now);

/* The child takes no further query, and the pool replaces it once it is idle. */
void child_retire(child_t *child);

/* Ends its lifetime early. It goes on serving until the pool can spare it. */
void child_expire(child_t *child, nanos_t now);

child_id_t child_id(const child_t *child);
child_state_t child_state(const child_t *child);
const monitor_t *child_monitor(const child_t *child);

nanos_t child_since(const child_t *child); /* when it entered its state */
nanos_t child_started_at(const child_t *child);
nanos_t child_expires_at(const child_t *child);

bool child_is_ready(const child_t *child); /* idle or busy */
bool child_is_free(const child_t *child);  /* idle, and not retiring */
bool child_is_retiring(const child_t *child);

/* Whether it can be counted on to answer, now or after its present query. */
bool child_is_serving(const child_t *child, nanos_t now);

/* These describe the present query, and are false for a child that isn't busy. */
bool child_is_heavy(const child_t *child);
bool child_is_listing_clients(const child_t *child);
bool child_is_stuck(const child_t *child, nanos_t now);
bool child_is_overdue(const child_t *child, nanos_t now);
