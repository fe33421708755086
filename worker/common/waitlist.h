/* Those who wait for something to happen. Whatever is awaited owns the list. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"
#include "proto/status.h"

typedef TAILQ_HEAD(waitlist, wakeup) waitlist_t;

/* With a failure, `text` says why the wait was in vain. */
typedef void wakeup_fn(void *arg, status_t status, const char *text, nanos_t now);

/* A place on a list, which whoever waits embeds. Set the first two members. */
typedef struct wakeup {
    wakeup_fn *wake;
    void *arg;
    waitlist_t *list; /* NULL while it is on none */
    TAILQ_ENTRY(wakeup) in_list;
} wakeup_t;

void waitlist_join(waitlist_t *list, wakeup_t *wakeup);

/* Does nothing if it is on no list. */
void waitlist_leave(wakeup_t *wakeup);

/* Empties the list, and wakes each that was on it. Those who join meanwhile go on waiting. */
void waitlist_wake(waitlist_t *list, status_t status, const char *text, nanos_t now);
