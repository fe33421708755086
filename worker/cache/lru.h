/* Everything that is cached, within the one `memory` budget. The least recently used goes first. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "proto/query.h"

typedef struct lru lru_t;
typedef void lru_free_fn(void *value);

/* A value is found by its kind and a query. */
typedef enum { LRU_REPLY, LRU_LOG, LRU_BACKUP, LRU_LOAD } lru_kind_t;

/* `budget` is read afresh each time, so it may change. */
lru_t *lru_new(const int64_t *budget);
void lru_destroy(lru_t **lru);

/* Takes `value`, which occupies `size` bytes, in place of whatever was there. One that is over
 * the whole budget is freed at once. Values that expire must be put in the order of their expiry.
 */
void lru_put(lru_t *lru, lru_kind_t kind, const query_t *query, void *value, size_t size,
             lru_free_fn *free_value, nanos_t expires_at);

/* The value, which lasts until the next put, forget or evict. Or NULL. */
void *lru_get(lru_t *lru, lru_kind_t kind, const query_t *query);

void lru_forget(lru_t *lru, lru_kind_t kind, const query_t *query);

/* Drops what has expired, and what no longer fits. */
void lru_evict(lru_t *lru, nanos_t now);

/* Keeps this much of the budget free for something that is being built. */
void lru_reserve(lru_t *lru, size_t size);

size_t lru_size(const lru_t *lru);
