#include "worker/fetch/queue.h"

#include "base/runtime/alloc.h"

enum { BACKGROUND_TURN = 8 };

typedef TAILQ_HEAD(, line) ring_t;

struct queue {
    ring_t rings[PRIORITY_COUNT][LANE_COUNT]; /* the lines that have items */
    uint64_t last_ticket;
    unsigned passed_over[LANE_COUNT]; /* turns that background items have missed since their last */
    size_t size;
};

queue_t *queue_new(void)
{
    queue_t *queue = NEW(queue_t);
    for (priority_t priority = 0; priority < PRIORITY_COUNT; priority++)
        for (lane_t lane = 0; lane < LANE_COUNT; lane++)
            TAILQ_INIT(&queue->rings[priority][lane]);
    return queue;
}

void queue_destroy(queue_t **queue)
{
    free(*queue);
    *queue = NULL;
}

static line_t *line_of(const queue_item_t *item)
{
    return &item->flow->lines[item->priority][item->lane];
}

static ring_t *ring_of(queue_t *queue, const queue_item_t *item)
{
    return &queue->rings[item->priority][item->lane];
}

static void join_ring(queue_t *queue, const queue_item_t *item)
{
    line_t *line = line_of(item);
    line->ticket = ++queue->last_ticket;
    TAILQ_INSERT_TAIL(ring_of(queue, item), line, in_ring);
}

void queue_push(queue_t *queue, queue_item_t *item, bool ahead)
{
    line_t *line = line_of(item);
    if (TAILQ_EMPTY(&line->items)) {
        TAILQ_INIT(&line->items);
        join_ring(queue, item);
    }
    if (ahead)
        TAILQ_INSERT_HEAD(&line->items, item, in_line);
    else
        TAILQ_INSERT_TAIL(&line->items, item, in_line);
    queue->size += item->is_callers;
}

void queue_remove(queue_t *queue, queue_item_t *item)
{
    line_t *line = line_of(item);
    TAILQ_REMOVE(&line->items, item, in_line);
    if (TAILQ_EMPTY(&line->items))
        TAILQ_REMOVE(ring_of(queue, item), line, in_ring);
    queue->size -= item->is_callers;
}

/* The first item of the line that has waited longest. */
static queue_item_t *first_of(const queue_t *queue, priority_t priority, lanes_t lanes)
{
    const line_t *first = NULL;
    for (lane_t lane = 0; lane < LANE_COUNT; lane++) {
        const line_t *line = lanes >> lane & 1 ? TAILQ_FIRST(&queue->rings[priority][lane]) : NULL;
        if (line && (!first || line->ticket < first->ticket))
            first = line;
    }
    return first ? TAILQ_FIRST(&first->items) : NULL;
}

queue_item_t *queue_peek(const queue_t *queue, lanes_t lanes)
{
    queue_item_t *item = first_of(queue, PRIORITY_WORKER, lanes);
    if (item)
        return item;
    item = first_of(queue, PRIORITY_INTERACTIVE, lanes);
    queue_item_t *background = first_of(queue, PRIORITY_BACKGROUND, lanes);
    bool is_due = background && queue->passed_over[background->lane] + 1 >= BACKGROUND_TURN;
    return item && !is_due ? item : background;
}

void queue_take_turn(queue_t *queue, lanes_t lanes)
{
    const queue_item_t *item = queue_peek(queue, lanes);
    const queue_item_t *background = first_of(queue, PRIORITY_BACKGROUND, lanes);
    if (background)
        queue->passed_over[background->lane] =
            item == background ? 0 : queue->passed_over[background->lane] + 1;
    TAILQ_REMOVE(ring_of(queue, item), line_of(item), in_ring);
    join_ring(queue, item);
}

size_t queue_size(const queue_t *queue)
{
    return queue->size;
}
