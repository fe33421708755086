/* A payload never expands past the size that its header claims, nor past a chunk. And what the
 * worker compresses comes back the same. The input is that size, in four bytes, and the payload. */
#include "tests/fuzz/fuzz.h"

#include "proto/content.h"
#include "worker/common/compressor.h"

static void check_round_trip(bytes_t piece)
{
    static compressor_t *compressor;
    static char out[CHUNK_SIZE];
    if (!compressor)
        compressor = compressor_new();
    message_t message = {.payload = compressor_frame(compressor, piece, NULL, 0),
                         .plain_size = piece.size};
    if (!message.payload.size)
        return;
    CHECK(message.payload.size <= piece.size);
    CHECK(content_read(&message, out));
    CHECK(bytes_equal((bytes_t){out, piece.size}, piece));
}

static void fuzz(bytes_t input)
{
    uint32_t claimed;
    if (input.size <= sizeof claimed || input.size > CHUNK_SIZE)
        return;
    memcpy(&claimed, input.data, sizeof claimed);
    message_t message = {.payload = bytes_after(input, sizeof claimed), .plain_size = claimed};
    size_t size = (size_t)MIN(content_size(&message), CHUNK_SIZE);
    char *out = must(malloc(size));
    if (content_read(&message, out))
        CHECK(size == content_size(&message));
    free(out);
    check_round_trip(input);
}
