#include "tests/unit/unit.h"

#include <sodium.h>

#include "proto/content.h"
#include "worker/common/compressor.h"

enum { PIECE = 128 * 1024, PIECES = 100 };

static blob_t *filled_with(char letter)
{
    blob_t *blob = blob_new();
    blob_resize(blob, (size_t)PIECES * PIECE);
    memset(blob->data, letter, blob->size);
    return blob;
}

/* The letter that a caller would find in this piece. */
static char sent(compressor_t *compressor, blob_t *blob, size_t offset, size_t size)
{
    static char out[PIECE];
    bytes_t frame =
        compressor_frame(compressor, (bytes_t){blob->data + offset, size}, blob, offset);
    assert_true(content_read(&(message_t){.payload = frame, .plain_size = size}, out));
    return out[0];
}

/* The blob is changed, as none ever is, to show which frames are made anew. */
static void test_each_piece_of_a_shared_reply_is_compressed_once(void **state)
{
    compressor_t *compressor = compressor_new();
    blob_t *blob = filled_with('a');
    for (int caller = 0; caller < 3; caller++) {
        for (size_t offset = 0; offset < blob->size; offset += PIECE)
            assert_int_equal(sent(compressor, blob, offset, PIECE), 'a');
        memset(blob->data, 'b', blob->size);
    }
    assert_int_equal(sent(compressor, blob, 1, PIECE), 'b');
    assert_int_equal(sent(compressor, blob, PIECE, PIECE - 1), 'b');
    blob_release(&blob);
    compressor_destroy(&compressor);
}

static void test_reply_never_gets_the_frame_of_an_earlier_one(void **state)
{
    compressor_t *compressor = compressor_new();
    for (int i = 0; i < 1000; i++) {
        blob_t *blob = blob_new();
        blob_resize(blob, PIECE);
        memset(blob->data, i % 127, PIECE);
        assert_int_equal(sent(compressor, blob, 0, PIECE), i % 127);
        blob_release(&blob);
    }
    compressor_destroy(&compressor);
}

static void test_piece_that_would_shrink_only_a_little_gets_no_frame(void **state)
{
    static char piece[PIECE];
    compressor_t *compressor = compressor_new();
    randombytes_buf_deterministic(piece, PIECE - PIECE / 16, (unsigned char[32]){0});
    assert_int_equal(compressor_frame(compressor, (bytes_t){piece, PIECE}, NULL, 0).size, 0);
    memset(piece, 0, PIECE / 4);
    assert_int_not_equal(compressor_frame(compressor, (bytes_t){piece, PIECE}, NULL, 0).size, 0);
    compressor_destroy(&compressor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_piece_of_a_shared_reply_is_compressed_once),
        cmocka_unit_test(test_reply_never_gets_the_frame_of_an_earlier_one),
        cmocka_unit_test(test_piece_that_would_shrink_only_a_little_gets_no_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
