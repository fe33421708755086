/* One request and, in time, its answer. Users get the same object as a burpmq_reply_t, so ending
 * a request never needs memory. Each chunk of a stream is one more such object. */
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

/* What the application asked for. */
typedef struct {
    message_type_t type;
    bytes_t query;
    bytes_t method;
    bytes_t client;
    bytes_t params;
    bool is_stream;
} request_t;

struct burpmq_reply {
    uint64_t id;
    void *tag;
    request_t request; /* its bytes are stored behind the struct */
    call_options_t options;
    bool retries; /* its method is known to change nothing */
    nanos_t made_at;
    nanos_t timeout;
    nanos_t deadline; /* NEVER while a stream has chunks that the application has not taken */

    call_list_t *list; /* the one that it is on, which is its state */
    TAILQ_ENTRY(burpmq_reply) in_list;
    unsigned refused_by; /* a bit for each broker that has answered `unavailable` */
    bool may_wait;       /* brokers may wait for a worker that is starting */

    bool is_chunk;
    call_list_t chunks;                   /* of a stream: those that have not been taken */
    call_t *stream;                       /* of a chunk: valid until the chunk is taken */
    TAILQ_ENTRY(burpmq_reply) in_streams; /* in a stream's `chunks`, or the inbox's `streams` */

    status_t status;
    char *text;
    char *data;
    size_t size;
    uint64_t received; /* the bytes of the reply, or of the stream, that have arrived */
    uint64_t age_ms;
};

/* Copies the request's bytes. NULL without memory. */
MUST_CHECK call_t *call_new(const request_t *request, const call_options_t *options, nanos_t now);

/* The message that sends it to a broker. */
message_t call_message(const call_t *call, nanos_t now);

/* Whether it is safe to send once more, after a broker has had it. */
bool call_may_resend(const call_t *call);

typedef enum {
    CALL_CONTINUES,
    CALL_ENDED,    /* by the broker, with the whole answer or a failure */
    CALL_REJECTED, /* it has failed here, so the broker must be told to cancel it */
} call_progress_t;

/* Takes in a `reply` or a `chunk`. Sets *chunk to a new chunk for the application, or to NULL. */
MUST_CHECK call_progress_t call_receive(call_t *call, const message_t *message, call_t **chunk);

void call_fail(call_t *call, status_t status, bytes_t text);
