/* The ids of a server's latest events, by which those that another worker repeats are known. An id
 * is kept as a digest, which is the same in every process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SEEN_MAX = 16384 };

typedef struct seen seen_t;

seen_t *seen_new(void);
void seen_destroy(seen_t **seen);

uint64_t seen_digest(const char *id);

bool seen_has(const seen_t *seen, uint64_t digest);

/* Beyond SEEN_MAX, the oldest is forgotten. */
void seen_add(seen_t *seen, uint64_t digest);

size_t seen_count(const seen_t *seen);

/* Index 0 is the oldest. */
uint64_t seen_at(const seen_t *seen, size_t index);
