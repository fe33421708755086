/* Limits the bytes on their way to one broker, so that a slow link holds only a short queue, and a
 * small reply or a heartbeat never waits behind megabytes of chunks.
 *
 * The worker pings after every step of bytes that it sends, so the pings without a pong count the
 * steps in flight. The window doubles while a full one crosses the link about as fast as a lone
 * ping does, and halves when it takes longer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

typedef struct {
    uint64_t steps;    /* the window */
    size_t since_ping; /* bytes */
    nanos_t least_round_trip;
    uint64_t timed_pongs; /* until the timed ping is answered; 0 if none is being timed */
    nanos_t timed_at;
} link_window_t;

/* For a new connection. Send a ping at once: it measures the empty link. */
link_window_t link_window_open(nanos_t now);

/* `unanswered` is always the number of pings that have had no pong. */
bool link_window_has_room(const link_window_t *window, uint64_t unanswered);

/* Counts a message that has been sent. Returns how many pings must follow it. */
uint64_t link_window_sent(link_window_t *window, size_t size, uint64_t unanswered, nanos_t now);

void link_window_pong(link_window_t *window, nanos_t now);
