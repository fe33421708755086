/* Stand-ins for worker/burp/monitor.c and base/runtime/thread.c, which the linker takes in place of
 * those. They start no process and no thread, and do nothing until a test tells them to. */
#pragma once

#include "base/runtime/thread.h"
#include "worker/burp/monitor.h"

struct monitor {
    monitor_handler_fn *handler;
    void *arg;
    enum { FAKE_CONNECTING, FAKE_WARMING, FAKE_IDLE, FAKE_ASKED, FAKE_BEGUN, FAKE_KILLED } state;
    char *query; /* while it is asked or has begun */
    void *model; /* the test's own, which is freed with the monitor */
    TAILQ_ENTRY(monitor) in_all;
};

/* Those that have not been destroyed, oldest first. */
extern TAILQ_HEAD(fake_monitors, monitor) fake_monitors;

/* Called for each query, if it is set. */
extern void (*fake_on_ask)(monitor_t *monitor);

/* Moves the monitor to the state that follows the event, and tells its owner. */
void fake_emit(monitor_t *monitor, monitor_event_t event, bytes_t part, nanos_t now);

/* Runs and finishes the oldest task. False if there is none. */
bool fake_thread_step(thread_t *thread, nanos_t now);
