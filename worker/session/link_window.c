#include "worker/session/link_window.h"

#include "base/macros.h"

/* What a busy host adds to a round trip, even on an empty link. */
#define JITTER MILLISECONDS(5)

enum { STEP_SIZE = 128 * 1024, STEPS_LEAST = 4, STEPS_MOST = 64 };

link_window_t link_window_open(nanos_t now)
{
    return (link_window_t){
        .steps = STEPS_LEAST, .least_round_trip = NEVER, .timed_pongs = 1, .timed_at = now};
}

bool link_window_has_room(const link_window_t *window, uint64_t unanswered)
{
    return unanswered < window->steps;
}

uint64_t link_window_sent(link_window_t *window, size_t size, uint64_t unanswered, nanos_t now)
{
    window->since_ping += size;
    uint64_t pings = window->since_ping / STEP_SIZE;
    window->since_ping %= STEP_SIZE;
    if (pings && !window->timed_pongs && !link_window_has_room(window, unanswered + pings)) {
        window->timed_pongs = unanswered + pings;
        window->timed_at = now;
    }
    return pings;
}

void link_window_pong(link_window_t *window, nanos_t now)
{
    if (!window->timed_pongs || --window->timed_pongs)
        return;
    nanos_t round_trip = now - window->timed_at;
    if (window->least_round_trip != NEVER) {
        bool queued = round_trip > 2 * window->least_round_trip + JITTER;
        window->steps =
            queued ? MAX(window->steps / 2, STEPS_LEAST) : MIN(window->steps * 2, STEPS_MOST);
    }
    window->least_round_trip = MIN(window->least_round_trip, round_trip);
}
