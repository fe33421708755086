/* Decides when to reread which client with `c:X`, going round the whole list within a budget.
 *
 * Sweeps find what rescans miss. burp doesn't rescan while the counters of running backups keep
 * coming, and it compares times in whole seconds, so it can overlook a very short attempt. */
#pragma once

#include "base/runtime/json.h"
#include "worker/fetch/pace.h"

/* All zeroes is a sweep of no clients. */
typedef struct {
    const json_t *rows; /* burp's list */
    size_t count;
    const json_t *next; /* NULL between two rounds */
    size_t position;    /* that of `next` */
    nanos_t started_at; /* of this round */
    size_t owed;        /* rows that have not been reread since a backup was seen running */
    nanos_t credit;     /* time that it may still take */
} sweep_t;

/* The list has been replaced. The rows must last until the next call. */
void sweep_set_rows(sweep_t *sweep, const json_t *rows, size_t count);

/* A backup is running, so the next whole round is made at the busy pace. */
void sweep_hurry(sweep_t *sweep);

/* Adds the sweep's share of a period to its credit, and takes away what a query has cost. */
void sweep_grant(sweep_t *sweep, const pace_t *pace, nanos_t period);
void sweep_charge(sweep_t *sweep, nanos_t cost);

/* The row to reread now, or NULL. */
const json_t *sweep_take(sweep_t *sweep, const pace_t *pace, nanos_t now);
