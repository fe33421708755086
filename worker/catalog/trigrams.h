/* A Bloom filter of the runs of three bytes in some paths, without regard to ASCII case. A search
 * passes over a block whose filter lacks any that its pattern needs.
 *
 * A path counts as having a slash before it and a NUL after it, which marks where names begin and
 * end. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

typedef struct {
    uint64_t bits[128];
} trigrams_t;

void trigrams_add(trigrams_t *trigrams, bytes_t text);

/* Adds a path whose first `shared` bytes are those of a path that it already has. */
void trigrams_add_path(trigrams_t *trigrams, bytes_t path, size_t shared);

/* Whether the stored filter may hold all that is needed. */
bool trigrams_cover(bytes_t stored, const trigrams_t *needed);
