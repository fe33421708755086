/* One path in the catalog, with what it was in each backup.
 *
 * A client's catalogued backups are numbered from 0 in order of time. These numbers are slots. A
 * version is kept once for each span of slots in which it did not change. */
#pragma once

#include "worker/catalog/packing.h"

enum {
    VERSION_MODE,
    VERSION_UID,
    VERSION_GID,
    VERSION_SIZE,
    VERSION_MTIME,
    VERSION_CTIME,
    VERSION_NUMBERS
};

typedef struct {
    int64_t numbers[VERSION_NUMBERS];
    bytes_t link;
} version_t;

typedef struct {
    uint32_t first, last; /* slots */
    version_t version;
} span_t;

/* It owns its spans, but not its path or their links. All zeroes is empty. */
typedef struct {
    bytes_t path;
    span_t *spans; /* in order, and none overlaps another */
    size_t count, capacity;
} entry_t;

bool version_equal(const version_t *a, const version_t *b);

void entry_clear(entry_t *entry);

/* The slots must come after those that it has. */
void entry_add(entry_t *entry, uint32_t first, uint32_t last, const version_t *version);

/* NULL if that backup lacks the path. */
const version_t *entry_at(const entry_t *entry, uint32_t slot);

/* An entry is packed as it differs from the one before, which this remembers. */
typedef struct {
    blob_t *path;
    int64_t numbers[VERSION_NUMBERS];
} entry_context_t;

/* Forgets the entry before, as at the start of a block. */
void entry_context_reset(entry_context_t *context);

/* Returns how many bytes its path shares with the one before. */
size_t entry_pack(blob_t *out, entry_context_t *context, const entry_t *entry);

/* Its path points into the context, and its links into the input. False for bad input. */
MUST_CHECK bool entry_unpack(unpacker_t *in, entry_context_t *context, uint32_t slots,
                             entry_t *entry);
