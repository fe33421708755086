/* What a `reply` or a `chunk` carries: its payload, expanded if the worker has compressed it. */
#pragma once

#include "proto/message.h"

/* As the sender claims it. Offsets and a stream's credit count these bytes. */
static inline uint64_t content_size(const message_t *message)
{
    return message->plain_size ? message->plain_size : message->payload.size;
}

/* Writes content_size bytes to `out`, or fails. It fails without writing if that is over
 * CHUNK_SIZE, so `out` never needs more room than that. */
MUST_CHECK bool content_read(const message_t *message, char *out);
