/* How often burp is asked about its clients, by the size of the fleet.
 *
 * An idle child rescans the clients every second, and a rescan compares each name with every other.
 * That costs the burp server 15 ms at 1,000 clients, and a whole second at 10,000. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

typedef struct {
    bool is_large;   /* children rescan only when told to, and start one at a time */
    nanos_t poll;    /* between two `c:` */
    nanos_t ageing;  /* when the primary's view is this old, a successor rescans */
    nanos_t stale;   /* when it is this old, the primary may no longer answer `c:` */
    nanos_t sweep;   /* the least time between two sweeps of every client */
    nanos_t recheck; /* between two looks at a client that has failed, or has lost its backups */

    /* The part of the time that sweeps may take, while backups run and while none does. */
    int busy_percent, quiet_percent;
} pace_t;

pace_t pace_of(size_t clients);
