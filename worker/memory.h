/* Everything that the worker remembers, within one budget. What was used longest ago goes first. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/clock.h"

typedef struct memory memory_t;
typedef void memory_free_fn(void *value);

/* `budget` is read afresh each time, so it may change. */
memory_t *memory_new(const int64_t *budget);
void memory_destroy(memory_t **memory);

/* Takes `value`, which occupies `size` bytes, in place of whatever the key had. One that is over
 * the whole budget is freed at once. Values that expire must be put in the order that they do. */
void memory_put(memory_t *memory, bytes_t key, void *value, size_t size, memory_free_fn *free_value,
                nanos_t expires_at);

/* The value, which lasts until the next put, forget or tidy. Or NULL. */
void *memory_get(memory_t *memory, bytes_t key);

void memory_forget(memory_t *memory, bytes_t key);

/* Drops what has expired, and what no longer fits. */
void memory_tidy(memory_t *memory, nanos_t now);

size_t memory_size(const memory_t *memory);
