/* Calls to make at given times. It reads no clock, so a test can run it on a time of its own. */
#pragma once

#include <stddef.h>

#include "base/clock.h"

typedef struct timers timers_t;
typedef void alarm_fn(void *arg, nanos_t now);

/* One timer, which its owner embeds. Set the first two members, and leave the rest 0. */
typedef struct {
    alarm_fn *ring;
    void *arg;
    nanos_t due;
    size_t position; /* in the heap, counted from 1; 0 while it is not set */
} alarm_t;

timers_t *timers_new(void);
void timers_destroy(timers_t **timers);

/* The alarm rings once, at `due` or later. Setting it again replaces the earlier time. */
void timers_set(timers_t *timers, alarm_t *alarm, nanos_t due);

/* Does nothing if the alarm is not set. */
void timers_cancel(timers_t *timers, alarm_t *alarm);

/* When the earliest alarm is due, or NEVER. */
nanos_t timers_next(const timers_t *timers);

/* Rings the alarms that are due, earliest first. Each may set or cancel any alarm. */
void timers_run(timers_t *timers, nanos_t now);
