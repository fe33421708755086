/* A daemon's event loop: czmq's zloop, with signals as events and the time handed to handlers. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef struct loop loop_t;
typedef struct watch watch_t;

typedef void loop_event_fn(void *arg, nanos_t now);
typedef void loop_signal_fn(void *arg, int number, nanos_t now);

/* Returns whether work is under way: the next tick then comes after 20 ms instead of 100. */
typedef bool loop_tick_fn(void *arg, nanos_t now);

/* Blocks SIGTERM, SIGINT and SIGHUP for the loop to read, so call it before any thread starts. */
loop_t *loop_new(void);
void loop_destroy(loop_t **loop);

/* Calls `ready` for as long as the descriptor is readable, or has an error. */
watch_t *loop_watch_input(loop_t *loop, int fd, loop_event_fn *ready, void *arg);

/* Calls `ready` for as long as the ZeroMQ socket has a message. */
watch_t *loop_watch_socket(loop_t *loop, void *socket, loop_event_fn *ready, void *arg);

/* Safe within any handler. End a watch before closing what it watches. */
void watch_destroy(watch_t **watch);

/* Runs until loop_stop. */
void loop_run(loop_t *loop, loop_tick_fn *tick, loop_signal_fn *signalled, void *arg);
void loop_stop(loop_t *loop);
