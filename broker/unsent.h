/* Counts the bytes that libzmq has queued for one connection, since libzmq's own limit counts only
 * messages. libzmq's thread subtracts each message as it sends it. That can happen after the
 * connection has been removed, so the last user frees the counter. */
#pragma once

#include <zmq.h>

#include "base/bytes.h"

typedef struct unsent unsent_t;

unsent_t *unsent_new(void);
void unsent_release(unsent_t **unsent);
size_t unsent_bytes(const unsent_t *unsent);

/* Makes a frame of `header`. The header and its payload count until libzmq frees that frame.
 * `unsent` may be NULL. */
void unsent_charge(unsent_t *unsent, zmq_msg_t *frame, bytes_t header, size_t payload_size);
