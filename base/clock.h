/* Moments and durations. Only event handlers read the clock; other code is given `now`. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nanos_t;

#define MILLISECONDS(n) ((nanos_t)(n)*1000000)
#define SECONDS(n) (MILLISECONDS(n) * 1000)
#define NEVER INT64_MAX
#define LONG_AGO (INT64_MIN / 2)

/* Counts through a suspend, so that nothing cached looks younger than it is. */
static inline nanos_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return SECONDS(now.tv_sec) + now.tv_nsec;
}

/* Since 1970. For telling other hosts when something happened, and not for timing. */
static inline uint64_t clock_wall_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* Rounded up. A negative duration is 0. */
static inline uint64_t to_milliseconds(nanos_t duration)
{
    return duration > 0 ? (uint64_t)((duration - 1) / MILLISECONDS(1)) + 1 : 0;
}

static inline double to_seconds(nanos_t duration)
{
    return (double)duration / (double)SECONDS(1);
}

static inline struct timespec to_timespec(nanos_t nanos)
{
    return (struct timespec){.tv_sec = (time_t)(nanos / SECONDS(1)),
                             .tv_nsec = (long)(nanos % SECONDS(1))};
}
