/* A request in the worker. Its caller owns it, and its state says which list `in_line` is on. */
#pragma once

#include "proto/query.h"
#include "worker/fetch/attempt.h"

typedef struct caller caller_t;
typedef struct request request_t;
typedef TAILQ_HEAD(, request) request_list_t;

typedef enum {
    REQUEST_LOOSE,   /* on no list, between two states */
    REQUEST_HELD,    /* with its caller, which has yet to read earlier replies */
    REQUEST_QUEUED,  /* in the queue, and waiting on a fetch */
    REQUEST_COVERED, /* waiting on a fetch, with a attempt under way that will answer it */
    REQUEST_SENDING, /* in its caller's outbox */
} request_state_t;

struct request {
    caller_t *caller;
    uint64_t id;
    TAILQ_ENTRY(request) in_caller;
    request_state_t state;
    TAILQ_ENTRY(request) in_line;

    bool for_versions; /* it has no query */
    query_t query;
    bytes_t text; /* as query_format spells it; stored behind the struct */
    bool background;
    nanos_t arrived_at;
    nanos_t not_before; /* burp must have been asked at this time or later */
    nanos_t deadline;

    struct fetch *fetch;
    TAILQ_ENTRY(request) in_fetch;
    lane_t lane;
    const attempt_t *cover;
    int children_lost;
    bool detoured; /* it has waited for a `c:X` once, and doesn't again */

    blob_t *reply;
    nanos_t asked_at;
    size_t sent;
};
