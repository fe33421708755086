/* Changes one client's file. To add a backup, it asks burp for its stats and then for `p:*`, and
 * hands the entries to the writer's thread as they arrive. */
#pragma once

#include "worker/catalog/draft.h"
#include "worker/common/context.h"
#include "worker/fetch/fetch.h"

typedef struct update update_t;

/* `cost` is how long burp has worked for it. The function must destroy the update. */
typedef void update_done_fn(void *arg, const draft_t *draft, nanos_t cost, nanos_t now);

typedef struct {
    timers_t *timers;
    fetcher_t *fetcher;
    thread_t *thread;
    priority_t priority;
    update_done_fn *done;
    void *arg;
} update_spec_t;

/* Takes what the draft points to. `done` is never called from within. */
update_t *update_start(const update_spec_t *spec, const draft_t *draft, nanos_t now);

/* Makes it end soon, without a call of `done`. Destroy the thread next, and then the update. */
void update_cancel(update_t *update);
void update_destroy(update_t **update);
