/* One server's counters: all that its workers have counted since the broker started.
 *
 * A worker reports what it has counted since its own start. The totals gain the difference from
 * that worker's last report, so they don't fall when it leaves, or jump when it connects again. */
#pragma once

#include <stddef.h>

#include "base/clock.h"
#include "base/runtime/json.h"
#include "proto/metrics.h"

/* Start from {.new_from = the broker's start}. */
typedef struct {
    metrics_t sum;     /* its gauges stay 0 */
    uint64_t new_from; /* if a worker started earlier, its first report adds nothing */
    struct last_report *workers;
    size_t count;
} totals_t;

/* `instance` is when the worker started, in microseconds since 1970. */
void totals_add_report(totals_t *totals, uint64_t instance, const json_t *metrics, nanos_t now);
void totals_clear(totals_t *totals);
