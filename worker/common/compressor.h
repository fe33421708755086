/* Compresses replies a piece at a time, and keeps the latest frames of those that may be shared. */
#pragma once

#include "base/runtime/blob.h"

enum { COMPRESS_LEAST = 1024 }; /* a smaller piece fits one packet as it is */

typedef struct compressor compressor_t;

compressor_t *compressor_new(void);
void compressor_destroy(compressor_t **compressor);

/* One zstd frame, which lasts until the next call. Empty if it would save less than an eighth.
 *
 * If the piece is a copy of a blob's bytes from `offset`, pass that blob, which must never change
 * again. The same piece of it is then compressed only once. Otherwise pass NULL. */
bytes_t compressor_frame(compressor_t *compressor, bytes_t piece, blob_t *origin, uint64_t offset);
