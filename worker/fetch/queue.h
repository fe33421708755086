/* Requests that wait for a child. Callers are served in turn, and interactive requests before
 * background ones, which still get one turn in eight. It reads no clock and touches no socket. */
#pragma once

#include "worker/session/request.h"

typedef struct queue queue_t;

/* One caller's requests of one priority and lane. */
typedef struct place {
    request_list_t requests;
    uint64_t ticket; /* lower is served sooner */
    TAILQ_ENTRY(place) in_ring;
} place_t;

/* Each caller holds its own places, so that queueing needs no look-up. All zeroes is empty. */
typedef place_t queue_places_t[2][LANE_COUNT];

queue_t *queue_new(void);
void queue_destroy(queue_t **queue);

/* Takes a loose request. `again` puts it ahead of its caller's others. */
void queue_push(queue_t *queue, request_t *request, bool again);

/* Leaves the request loose. */
void queue_remove(queue_t *queue, request_t *request);

/* The next request in one of `lanes`, which has a bit for each, now loose. Or NULL. */
request_t *queue_pop(queue_t *queue, unsigned lanes);

size_t queue_size(const queue_t *queue);
bool queue_holds(const queue_t *queue, lane_t lane);
