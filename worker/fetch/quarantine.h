/* Queries for logs during which a child has just died. An unreadable log kills every child that
 * is asked for it, so for a while these queries are kept away from the primary child. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"

enum { QUARANTINE_MAX = 64 };

/* All zeroes is empty. When it is full, the oldest mark makes room. */
typedef struct {
    struct {
        uint64_t hash; /* of the query's text */
        nanos_t until;
    } marks[QUARANTINE_MAX]; /* oldest first */
    size_t count;
} quarantine_t;

void quarantine_add(quarantine_t *quarantine, bytes_t query, nanos_t now);
bool quarantine_has(const quarantine_t *quarantine, bytes_t query);

/* Each returns whether it has removed a mark. */
bool quarantine_clear(quarantine_t *quarantine, bytes_t query);
bool quarantine_expire(quarantine_t *quarantine, nanos_t now);
