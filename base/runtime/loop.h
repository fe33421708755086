/* A daemon's event loop: czmq's zloop, with timers, and with signals as events.
 * Each handler is given the time. */
#pragma once

#include <stdbool.h>

#include "base/runtime/timers.h"

typedef struct loop loop_t;
typedef struct watch watch_t;

typedef void loop_event_fn(void *arg, nanos_t now);
typedef void loop_signal_fn(void *arg, int number, nanos_t now);

/* Returns whether work is under way: the next tick then comes after 20 ms instead of 100. */
typedef bool loop_tick_fn(void *arg, nanos_t now);

/* Returns whether it has more to do: it is then called again as soon as other events allow. */
typedef bool loop_work_fn(void *arg, nanos_t now);

/* Blocks SIGTERM, SIGINT and SIGHUP for the loop to read, so call it before any thread starts. */
loop_t *loop_new(void);
void loop_destroy(loop_t **loop);

/* Calls `ready` for as long as the descriptor is readable, or has an error. */
watch_t *loop_watch_input(loop_t *loop, int fd, loop_event_fn *ready, void *arg);

/* Calls `ready` for as long as the ZeroMQ socket has a message. */
watch_t *loop_watch_socket(loop_t *loop, void *socket, loop_event_fn *ready, void *arg);

/* Safe within any handler. End a watch before closing what it watches. */
void watch_destroy(watch_t **watch);

/* The loop rings these. */
timers_t *loop_timers(loop_t *loop);

/* Calls `work` after every event, so that handlers need only note what has happened. */
void loop_set_work(loop_t *loop, loop_work_fn *work, void *arg);

/* Runs until loop_stop. */
void loop_run(loop_t *loop, loop_tick_fn *tick, loop_signal_fn *signalled, void *arg);
void loop_stop(loop_t *loop);
