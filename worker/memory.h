/* Everything that the worker remembers, within one budget. What was used longest ago goes first. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "proto/query.h"

typedef struct memory memory_t;
typedef void memory_free_fn(void *value);

/* A value is found by its shelf and a query. */
typedef enum { SHELF_REPLIES, SHELF_LOGS, SHELF_BROWSED } shelf_t;

/* Stands for the query's client and backup number. It is never 0. */
uint64_t backup_hash(const query_t *query);

/* `budget` is read afresh each time, so it may change. */
memory_t *memory_new(const int64_t *budget);
void memory_destroy(memory_t **memory);

/* Takes `value`, which occupies `size` bytes, in place of whatever was there. One that is over
 * the whole budget is freed at once. Values that expire must be put in the order that they do. */
void memory_put(memory_t *memory, shelf_t shelf, const query_t *query, void *value, size_t size,
                memory_free_fn *free_value, nanos_t expires_at);

/* The value, which lasts until the next put, forget or tidy. Or NULL. */
void *memory_get(memory_t *memory, shelf_t shelf, const query_t *query);

void memory_forget(memory_t *memory, shelf_t shelf, const query_t *query);

/* Drops what has expired, and what no longer fits. */
void memory_tidy(memory_t *memory, nanos_t now);

/* Keeps this much of the budget free for something that is being built. */
void memory_set_aside(memory_t *memory, size_t size);

size_t memory_size(const memory_t *memory);
