/* Whether the other end of a connection still lives: after a second of silence it is pinged, and
 * then has two more to send anything at all. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef struct {
    nanos_t since; /* when it was last heard, or pinged */
    bool pinged;
} heartbeat_t;

typedef enum { HEARTBEAT_FINE, HEARTBEAT_SEND_PING, HEARTBEAT_DEAD } heartbeat_verdict_t;

static inline void heartbeat_heard(heartbeat_t *heartbeat, nanos_t now)
{
    *heartbeat = (heartbeat_t){.since = now};
}

/* When heartbeat_check may next have something to say. */
nanos_t heartbeat_due(const heartbeat_t *heartbeat);

/* `fd` is the TCP socket, or -1. On a slow link one chunk can take seconds to arrive, so bytes
 * that reach the socket count as life. */
heartbeat_verdict_t heartbeat_check(heartbeat_t *heartbeat, int fd, nanos_t now);
