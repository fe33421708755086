/* Gives each free child an attempt, reads its reply, and deals with a child that is slow or lost.
 */
#pragma once

#include "worker/fetch/client_list.h"
#include "worker/fetch/fetch.h"

typedef struct scheduler scheduler_t;

/* It becomes the pool's handler. */
scheduler_t *scheduler_new(context_t *context, pool_t *pool, fetcher_t *fetcher,
                           client_list_t *client_list);
void scheduler_destroy(scheduler_t **scheduler);

/* Call it after every event. */
void scheduler_dispatch(scheduler_t *scheduler, nanos_t now);

/* Hedges or gives up the attempts that take too long. */
void scheduler_tick(scheduler_t *scheduler, nanos_t now);
