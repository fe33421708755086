/* The figures that a report gives for a client, and summed, for a server or for the fleet. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A figure that is unknown is -1. A sum covers the clients for which the figure is known. */
typedef struct {
    int64_t clients, problems; /* those that burp lists now, and those of them that are not OK */
    int64_t unlisted;          /* clients whose backups burp can't list */
    int64_t succeeded, failed;
    int64_t unmeasured; /* of those that succeeded, how many lack a size or a duration */
    int64_t last_good;  /* when the newest finished backup began */
    int64_t bytes;      /* its size */
    int64_t growth;     /* from the period's first finished backup to its last */
    bool has_growth;
    int64_t timed, seconds, longest; /* backups that give a duration, its sum and its maximum */
} totals_t;

#define TOTALS_NONE ((totals_t){.last_good = -1, .bytes = -1, .longest = -1})

void totals_add(totals_t *sum, const totals_t *totals);

static inline int64_t totals_attempts(const totals_t *totals)
{
    return totals->succeeded + totals->failed;
}

/* From 0 to 1, or -1 without attempts. */
double totals_success_rate(const totals_t *totals);

int64_t totals_mean_seconds(const totals_t *totals);
