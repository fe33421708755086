#include "worker/fetch/queue.h"

#include "base/runtime/alloc.h"
#include "worker/session/caller.h"

enum { BACKGROUND_TURN = 8 };

typedef TAILQ_HEAD(, place) ring_t;

struct queue {
    ring_t rings[2][LANE_COUNT]; /* the places that hold requests: interactive, background */
    uint64_t last_ticket;
    unsigned passed_over[LANE_COUNT]; /* times that background requests were, since their turn */
    size_t size;
};

queue_t *queue_new(void)
{
    queue_t *queue = NEW(queue_t);
    for (lane_t lane = 0; lane < LANE_COUNT; lane++) {
        TAILQ_INIT(&queue->rings[0][lane]);
        TAILQ_INIT(&queue->rings[1][lane]);
    }
    return queue;
}

void queue_destroy(queue_t **queue)
{
    free(*queue);
    *queue = NULL;
}

static place_t *place_of(const request_t *request)
{
    return &request->caller->places[request->background][request->lane];
}

static ring_t *ring_of(queue_t *queue, const request_t *request)
{
    return &queue->rings[request->background][request->lane];
}

static void line_up(queue_t *queue, const request_t *request)
{
    place_t *place = place_of(request);
    place->ticket = ++queue->last_ticket;
    TAILQ_INSERT_TAIL(ring_of(queue, request), place, in_ring);
}

void queue_push(queue_t *queue, request_t *request, bool again)
{
    place_t *place = place_of(request);
    if (TAILQ_EMPTY(&place->requests)) {
        TAILQ_INIT(&place->requests);
        line_up(queue, request);
    }
    if (again)
        TAILQ_INSERT_HEAD(&place->requests, request, in_line);
    else
        TAILQ_INSERT_TAIL(&place->requests, request, in_line);
    request->state = REQUEST_QUEUED;
    queue->size++;
}

void queue_remove(queue_t *queue, request_t *request)
{
    place_t *place = place_of(request);
    TAILQ_REMOVE(&place->requests, request, in_line);
    if (TAILQ_EMPTY(&place->requests))
        TAILQ_REMOVE(ring_of(queue, request), place, in_ring);
    request->state = REQUEST_LOOSE;
    queue->size--;
}

/* The first request of the place that has waited longest. */
static request_t *next_in(const ring_t *rings, unsigned lanes)
{
    const place_t *next = NULL;
    for (lane_t lane = 0; lane < LANE_COUNT; lane++) {
        const place_t *place = lanes & 1U << lane ? TAILQ_FIRST(&rings[lane]) : NULL;
        if (place && (!next || place->ticket < next->ticket))
            next = place;
    }
    return next ? TAILQ_FIRST(&next->requests) : NULL;
}

request_t *queue_pop(queue_t *queue, unsigned lanes)
{
    request_t *request = next_in(queue->rings[0], lanes);
    request_t *background = next_in(queue->rings[1], lanes);
    if (background && (!request || ++queue->passed_over[background->lane] == BACKGROUND_TURN)) {
        queue->passed_over[background->lane] = 0;
        request = background;
    }
    if (!request)
        return NULL;
    queue_remove(queue, request);
    if (!TAILQ_EMPTY(&place_of(request)->requests)) {
        TAILQ_REMOVE(ring_of(queue, request), place_of(request), in_ring);
        line_up(queue, request);
    }
    return request;
}

size_t queue_size(const queue_t *queue)
{
    return queue->size;
}

bool queue_holds(const queue_t *queue, lane_t lane)
{
    return !TAILQ_EMPTY(&queue->rings[0][lane]) || !TAILQ_EMPTY(&queue->rings[1][lane]);
}
