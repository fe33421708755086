/* A count that starts at 0 with the exporter, and neither falls nor jumps.
 *
 * Each broker and each worker has a count of its own, and another may give the next answer. So only
 * the growth between two answers from the same source is added. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

/* Start from {0}. */
typedef struct {
    int64_t total;
    int64_t source, reported; /* in the last answer */
    bool started;
} counter_t;

/* `source` is any number that tells the sources apart. A negative `reported` is unknown. */
static inline void counter_follow(counter_t *counter, int64_t source, int64_t reported)
{
    if (reported < 0)
        return;
    if (counter->started && source == counter->source && reported > counter->reported)
        counter->total += MIN(reported - counter->reported, INT64_MAX - counter->total);
    *counter = (counter_t){counter->total, source, reported, true};
}
