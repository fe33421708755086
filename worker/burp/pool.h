/* Keeps `pool` children alive: starts them, backs off when they fail, and replaces each after
 * child_lifetime, one at a time. */
#pragma once

#include "worker/burp/child.h"
#include "worker/common/waitlist.h"

typedef struct pool pool_t;

pool_t *pool_new(context_t *context, nanos_t now);
void pool_destroy(pool_t **pool_p);

/* The handler hears what the children do. On MONITOR_FAILED the child has already been stopped. */
void pool_set_handler(pool_t *pool, child_handler_fn *handler, void *arg);

/* The child in the next slot that has one, or NULL. With NULL, the first. */
child_t *pool_next(const pool_t *pool, const child_t *child);

#define CHILDREN_FOREACH(child, pool) \
    for (child_t *child = pool_next(pool, NULL); (child); (child) = pool_next(pool, child))

/* While it is costly for the burp server to warm a child up, they start one at a time. */
void pool_set_costly(pool_t *pool, bool costly);

/* Starts, reaps and gives up on children. */
void pool_tick(pool_t *pool, nanos_t now);

/* Picks the next child to replace, and stops it once it is idle. Call this before handing out
 * queries, or a busy pool would never have an idle moment. A browse may not use the last child, so
 * while `browses_wait` there is a pause between two replacements. */
void pool_retire(pool_t *pool, bool browses_wait, nanos_t now);

/* Stops a child. With a `reason`, that counts as a failure of burp, and the next start waits. */
void pool_stop(pool_t *pool, child_t *child, const char *reason, nanos_t now);

/* Wakes it when the next child becomes ready, or with a failure when the pool is down. */
void pool_await_child(pool_t *pool, wakeup_t *wakeup);

/* Whether no other child is ready or on its way. */
bool pool_is_alone(const pool_t *pool, const child_t *child);

/* Whether requests should stop waiting: no child has worked for a while, and none is starting. */
bool pool_is_down(const pool_t *pool, nanos_t now);

/* Why children are missing, or NULL. It is printable. */
const char *pool_problem(const pool_t *pool);

/* Those of the newest ready child, or NULL if none is ready. */
const versions_t *pool_versions(const pool_t *pool);

/* Fills in the metrics that count children as they are now. */
void pool_count(const pool_t *pool, metrics_t *metrics, nanos_t now);
