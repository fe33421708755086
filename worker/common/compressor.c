#include "worker/common/compressor.h"

#include <zstd.h>

#include "base/runtime/alloc.h"

enum {
    LEVEL = 1,
    KEPT_FRAMES = 128,
    KEPT_LEAST = 16 * 1024, /* a smaller piece is not worth the place of a larger */
    USUAL_PIECE = 128 * 1024,
};

typedef struct {
    uint64_t serial; /* of the blob */
    uint64_t offset;
    size_t plain_size;
    bytes_t frame; /* owned */
} kept_t;

struct compressor {
    ZSTD_CCtx *zstd;
    blob_t *buffer;
    uint64_t last_serial;
    kept_t kept[KEPT_FRAMES];
};

compressor_t *compressor_new(void)
{
    compressor_t *compressor = NEW(compressor_t);
    compressor->zstd = must(ZSTD_createCCtx());
    compressor->buffer = blob_new();
    return compressor;
}

void compressor_destroy(compressor_t **compressor)
{
    if (!*compressor)
        return;
    for (size_t i = 0; i < KEPT_FRAMES; i++)
        free((char *)(*compressor)->kept[i].frame.data);
    blob_release(&(*compressor)->buffer);
    ZSTD_freeCCtx((*compressor)->zstd);
    free(*compressor);
    *compressor = NULL;
}

static bytes_t compress(compressor_t *compressor, bytes_t piece)
{
    blob_t *buffer = compressor->buffer;
    blob_resize(buffer, piece.size - piece.size / 8);
    size_t size = ZSTD_compressCCtx(compressor->zstd, buffer->data, buffer->size, piece.data,
                                    piece.size, LEVEL);
    return (bytes_t){buffer->data, ZSTD_isError(size) ? 0 : size};
}

/* A blob's pieces take consecutive places. The factor is near the golden section of their number,
 * which keeps the first places of successive blobs far apart. */
static kept_t *place_of(compressor_t *compressor, uint64_t serial, uint64_t offset)
{
    return &compressor->kept[(serial * 79 + offset / USUAL_PIECE) % KEPT_FRAMES];
}

bytes_t compressor_frame(compressor_t *compressor, bytes_t piece, blob_t *origin, uint64_t offset)
{
    if (!origin || piece.size < KEPT_LEAST)
        return compress(compressor, piece);
    if (!origin->serial)
        origin->serial = ++compressor->last_serial;
    kept_t *kept = place_of(compressor, origin->serial, offset);
    if (kept->serial != origin->serial || kept->offset != offset ||
        kept->plain_size != piece.size) {
        bytes_t frame = compress(compressor, piece);
        free((char *)kept->frame.data);
        *kept = (kept_t){origin->serial, offset, piece.size, {must_copy(frame), frame.size}};
    }
    return kept->frame;
}
