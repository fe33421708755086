/* The bytes that libzmq holds for one connection. Its own limit counts only messages.
 * libzmq's thread settles the count as it takes each message, perhaps after the owner has gone. */
#pragma once

#include <zmq.h>

#include "base/bytes.h"

typedef struct unsent unsent_t;

unsent_t *unsent_new(void);
void unsent_release(unsent_t **unsent);
size_t unsent_bytes(const unsent_t *unsent);

/* Makes the frame of a header. It and its payload count until libzmq lets go of that frame.
 * `unsent` may be NULL. */
void unsent_charge(unsent_t *unsent, zmq_msg_t *frame, bytes_t header, size_t payload_size);
