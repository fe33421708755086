#include "base/runtime/timers.h"

#include "base/runtime/alloc.h"

/* A binary heap. The children of position n are at 2n and 2n + 1. */
struct timers {
    alarm_t **heap;
    size_t count;
};

timers_t *timers_new(void)
{
    return NEW(timers_t);
}

void timers_destroy(timers_t **timers)
{
    if (*timers)
        free((*timers)->heap);
    free(*timers);
    *timers = NULL;
}

static alarm_t *at(const timers_t *timers, size_t position)
{
    return timers->heap[position - 1];
}

static void put(timers_t *timers, alarm_t *alarm, size_t position)
{
    timers->heap[position - 1] = alarm;
    alarm->position = position;
}

/* Puts the alarm where it belongs, starting from the free `position`. */
static void sift(timers_t *timers, alarm_t *alarm, size_t position)
{
    for (; position > 1 && alarm->due < at(timers, position / 2)->due; position /= 2)
        put(timers, at(timers, position / 2), position);
    for (size_t child; (child = 2 * position) <= timers->count; position = child) {
        child += child < timers->count && at(timers, child + 1)->due < at(timers, child)->due;
        if (alarm->due <= at(timers, child)->due)
            break;
        put(timers, at(timers, child), position);
    }
    put(timers, alarm, position);
}

void timers_set(timers_t *timers, alarm_t *alarm, nanos_t due)
{
    if (!alarm->position) {
        timers->heap = must_grow(timers->heap, timers->count, sizeof(alarm_t *));
        alarm->position = ++timers->count;
    }
    alarm->due = due;
    sift(timers, alarm, alarm->position);
}

void timers_cancel(timers_t *timers, alarm_t *alarm)
{
    if (!alarm->position)
        return;
    alarm_t *last = at(timers, timers->count--);
    if (last != alarm)
        sift(timers, last, alarm->position);
    alarm->position = 0;
}

nanos_t timers_next(const timers_t *timers)
{
    return timers->count ? at(timers, 1)->due : NEVER;
}

void timers_run(timers_t *timers, nanos_t now)
{
    while (timers_next(timers) <= now) {
        alarm_t *alarm = at(timers, 1);
        timers_cancel(timers, alarm);
        alarm->ring(alarm->arg, now);
    }
}
