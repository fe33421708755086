/* Decides whether the broker takes a client's `query`, `versions` or `call`, and reads from it
 * what the router needs. What differs between methods comes from the table in proto/method.h. */
#pragma once

#include "broker/connection.h"
#include "proto/method.h"

/* It points into the client's message, or into its grant. */
typedef struct {
    message_t message; /* only the fields that a worker is sent, and the client's `id` */
    const method_t *method;
    bytes_t server;
    nanos_t timeout;
    uint64_t hash; /* of the burp client's name */
    bool for_primary;
    bool no_wait;
} request_t;

/* What counts towards max_request. */
static inline size_t request_size(const message_t *message)
{
    return message->query.size + message->client.size + message->payload.size;
}

/* Fills *request and returns STATUS_OK, or returns the status with which to refuse the message.
 * `pending_size` is how much of max_pending is in use. */
MUST_CHECK status_t admission_check(const settings_t *settings, size_t pending_size,
                                    const connection_t *client, const message_t *message,
                                    request_t *request, problem_t *problem);
