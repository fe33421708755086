/* One request and, in time, its answer. Users get the same object as a burpmq_reply_t, so ending
 * a request never needs memory. */
#pragma once

#include "base/value.h"
#include "client/lib/burpmq.h"
#include "proto/message.h"

typedef struct burpmq_reply call_t;
typedef TAILQ_HEAD(call_list, burpmq_reply) call_list_t;

typedef struct {
    char server[NAME_SIZE];
    nanos_t timeout; /* 0 for the default */
    nanos_t max_age;
    bool background;
} call_options_t;

struct burpmq_reply {
    uint64_t id;
    void *tag;
    message_type_t type;
    call_options_t options;
    nanos_t made_at;
    nanos_t deadline;

    call_list_t *list; /* the one that it is on, which is its state */
    TAILQ_ENTRY(burpmq_reply) in_list;
    unsigned refused_by; /* a bit for each broker that has answered `unavailable` */
    bool may_wait;       /* brokers may wait for a worker that is starting */

    status_t status;
    char *text;
    char *data;
    size_t size;
    size_t received;
    uint64_t age_ms;

    bytes_t query; /* stored behind the struct */
};

/* NULL without memory. */
MUST_CHECK call_t *call_new(message_type_t type, const char *query, const call_options_t *options,
                            nanos_t now);

message_t call_request(const call_t *call, nanos_t now);

/* Takes in a reply message. True once the call has its whole answer, or a failure. */
MUST_CHECK bool call_absorb(call_t *call, const message_t *reply);

void call_fail(call_t *call, status_t status, bytes_t text);
