/* Everything that the worker remembers, within one budget. What was used longest ago goes first. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "proto/query.h"

typedef struct lru lru_t;
typedef void lru_free_fn(void *value);

/* A value is found by its shelf and a query. */
typedef enum { SHELF_REPLIES, SHELF_LOGS, SHELF_BROWSED } shelf_t;

/* Stands for the query's client and backup number. It is never 0. */
uint64_t backup_hash(const query_t *query);

/* `budget` is read afresh each time, so it may change. */
lru_t *lru_new(const int64_t *budget);
void lru_destroy(lru_t **memory);

/* Takes `value`, which occupies `size` bytes, in place of whatever was there. One that is over
 * the whole budget is freed at once. Values that expire must be put in the order that they do. */
void lru_put(lru_t *memory, shelf_t shelf, const query_t *query, void *value, size_t size,
             lru_free_fn *free_value, nanos_t expires_at);

/* The value, which lasts until the next put, forget or tidy. Or NULL. */
void *lru_get(lru_t *memory, shelf_t shelf, const query_t *query);

void lru_forget(lru_t *memory, shelf_t shelf, const query_t *query);

/* Drops what has expired, and what no longer fits. */
void lru_tidy(lru_t *memory, nanos_t now);

/* Keeps this much of the budget free for something that is being built. */
void lru_set_aside(lru_t *memory, size_t size);

size_t lru_size(const lru_t *memory);
