#include "proto/content.h"

#include <zstd.h>

/* libzstd would also take several frames, and the formats of its earliest releases. */
static bool is_one_frame(bytes_t frame, uint64_t plain_size)
{
    return bytes_start_with(frame, "\x28\xb5\x2f\xfd") &&
           ZSTD_getFrameContentSize(frame.data, frame.size) == plain_size &&
           ZSTD_findFrameCompressedSize(frame.data, frame.size) == frame.size;
}

bool content_read(const message_t *message, char *out)
{
    bytes_t payload = message->payload;
    uint64_t size = content_size(message);
    if (size > CHUNK_SIZE)
        return false;
    if (message->plain_size)
        return is_one_frame(payload, size) &&
               ZSTD_decompress(out, (size_t)size, payload.data, payload.size) == size;
    if (size)
        memcpy(out, payload.data, (size_t)size);
    return true;
}
