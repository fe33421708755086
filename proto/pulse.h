/* Whether the other end of a connection still lives: after a second of silence it is pinged, and
 * then has two more to send anything at all. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef struct {
    nanos_t since; /* when it was last heard, or pinged */
    bool pinged;
} pulse_t;

typedef enum { PULSE_FINE, PULSE_SEND_PING, PULSE_DEAD } pulse_verdict_t;

static inline void pulse_heard(pulse_t *pulse, nanos_t now)
{
    *pulse = (pulse_t){.since = now};
}

/* When pulse_check may next have something to say. */
nanos_t pulse_due(const pulse_t *pulse);

/* `fd` is the TCP socket, or -1. On a slow link one chunk can take seconds to arrive, so bytes
 * that reach the socket count as life. */
pulse_verdict_t pulse_check(pulse_t *pulse, int fd, nanos_t now);
