/* Keeps `pool` children alive: starts them, backs off when they fail, and replaces each after
 * child_lifetime, one at a time. */
#pragma once

#include "proto/metrics.h"
#include "worker/seat.h"

typedef struct pool pool_t;

/* Hears what a ready child does. After CHILD_FAILED the seat must have no attempt. */
typedef void pool_handler_fn(void *arg, seat_t *seat, child_event_t event, bytes_t part,
                             nanos_t now);

pool_t *pool_new(loop_t *loop, const settings_t *settings, pool_handler_fn *handler, void *arg,
                 nanos_t now);
void pool_destroy(pool_t **pool_p);

seats_t *pool_seats(pool_t *pool);

/* Starts, reaps and gives up on children. */
void pool_tick(pool_t *pool, nanos_t now);

/* Picks the next child to replace, and stops it once it is idle. Call it before handing out
 * attempts, or a busy pool would never find the moment. Browses that wait get a turn between
 * replacements: they keep off the last child, so they could otherwise wait for ever. */
void pool_retire(pool_t *pool, bool browses_wait, nanos_t now);

/* Stops a child whose attempt has been taken from it. With a `reason`, that counts as burp failing.
 */
void pool_dismiss(pool_t *pool, seat_t *seat, const char *reason, nanos_t now);

/* Whether no other child is ready or on its way. */
bool pool_is_alone(const pool_t *pool, const seat_t *seat);

/* Whether requests should stop waiting: nothing has worked for a while, or is about to. */
bool pool_is_down(const pool_t *pool, nanos_t now);

/* Why children are missing, or NULL. It is printable. */
const char *pool_problem(const pool_t *pool);

/* Those of the newest ready child, or NULL if none is ready. */
const versions_t *pool_versions(const pool_t *pool);

void pool_count(const pool_t *pool, metrics_t *metrics, nanos_t now);
