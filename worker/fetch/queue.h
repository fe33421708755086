/* Fetches that wait for a child. Higher priorities go first, except that background work gets one
 * turn in eight. Within a priority, flows are served in turn. It touches no socket or clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

/* Which children may run a query. */
typedef enum {
    LANE_PLAIN,   /* any */
    LANE_HEAVY,   /* any but the primary: it can take minutes, or has just killed a child */
    LANE_LISTING, /* the primary, while its list of clients is current: `c:` */
    LANE_UPKEEP,  /* the primary: the queries that keep that list current */
    LANE_NUDGE,   /* the child that the scheduler wants to keep from rescanning */
    LANE_COUNT,
} lane_t;

typedef unsigned lanes_t;

#define LANE(name) ((lanes_t)1 << LANE_##name)
#define ALL_LANES (LANE(COUNT) - 1)

typedef enum {
    PRIORITY_WORKER, /* the worker's own queries, which callers depend on */
    PRIORITY_INTERACTIVE,
    PRIORITY_BACKGROUND,
    PRIORITY_COUNT,
} priority_t;

typedef struct queue queue_t;
typedef struct queue_item queue_item_t;

/* One flow's items of one priority and lane. */
typedef struct line {
    TAILQ_HEAD(, queue_item) items;
    uint64_t ticket; /* lower is served sooner */
    TAILQ_ENTRY(line) in_ring;
} line_t;

/* All that one caller has queued. The caller embeds it, so queueing needs no look-up. All zeroes is
 * empty. */
typedef struct {
    line_t lines[PRIORITY_COUNT][LANE_COUNT];
} flow_t;

/* Set the first four members before queue_push, and leave them alone until it is out again. */
struct queue_item {
    flow_t *flow;
    priority_t priority;
    lane_t lane;
    bool is_callers; /* and not the worker's own */
    TAILQ_ENTRY(queue_item) in_line;
};

queue_t *queue_new(void);
void queue_destroy(queue_t **queue);

/* With `ahead`, it goes before the other items of its flow. */
void queue_push(queue_t *queue, queue_item_t *item, bool ahead);
void queue_remove(queue_t *queue, queue_item_t *item);

/* The item whose turn it is in these lanes, or NULL. */
queue_item_t *queue_peek(const queue_t *queue, lanes_t lanes);

/* Uses up the turn of the item that queue_peek gives. The item is still to be removed. */
void queue_take_turn(queue_t *queue, lanes_t lanes);

/* The items of callers, without the worker's own. */
size_t queue_size(const queue_t *queue);
