/* The times at which nobody watched a server, so that a failure would have gone unseen. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t since, until;
} gap_t;

/* Start from {0}. */
typedef struct {
    gap_t *list; /* in order, and none touches another */
    size_t count;
} gaps_t;

/* Merges it with those that it touches. An empty one is left out. */
void gaps_add(gaps_t *gaps, gap_t gap);
void gaps_clear(gaps_t *gaps);

/* How many of the seconds from `since` to `until` lie in a gap. */
int64_t gaps_within(const gaps_t *gaps, int64_t since, int64_t until);
