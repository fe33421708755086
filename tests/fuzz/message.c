/* A header that is read is written so that it reads the same. */
#include "tests/fuzz/fuzz.h"

#include "proto/message.h"

static void fuzz(bytes_t input)
{
    static char first[HEADER_MAX], second[HEADER_MAX];
    message_t message;
    if (!message_decode(&message, input))
        return;
    bytes_t written = message_encode(&message, first);
    CHECK(message_decode(&message, written));
    CHECK(bytes_equal(message_encode(&message, second), written));
}
