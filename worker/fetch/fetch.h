/* Merges requests. A fetch is one query for burp, with every request that waits for its reply.
 *
 * When a attempt starts it covers them all, and they leave the queue. A later request is covered
 * too if the attempt is young enough for it. A fetch lasts while it has a request or a attempt. */
#pragma once

#include "worker/fetch/queue.h"

typedef struct fetches fetches_t;

typedef struct fetch {
    bytes_t text; /* stored behind the struct */
    query_t query;
    request_list_t requests;
    attempt_t *newest; /* of its attempts, or NULL */
    size_t attempt_count;
} fetch_t;

fetches_t *fetches_new(queue_t *queue);
void fetches_destroy(fetches_t **fetches);

/* Makes a loose request wait for `query`, covered or in the queue. */
void fetches_join(fetches_t *fetches, request_t *request, const query_t *query, lane_t lane,
                  bool again);

/* Takes a request from its fetch and from the queue, as far as it is on them. */
void fetches_leave(fetches_t *fetches, request_t *request);

/* Starts a attempt for the fetch of a queued request, covering all who are in the queue for it. */
attempt_t *fetches_start_attempt(fetches_t *fetches, request_t *request, nanos_t limit,
                                 nanos_t now);

/* Queues again the requests that the attempt covers. They still take its reply if it comes. */
void fetches_uncover(fetches_t *fetches, attempt_t *attempt);

/* As fetches_uncover, and then the attempt no longer has a fetch. */
void fetches_end_attempt(fetches_t *fetches, attempt_t *attempt);
