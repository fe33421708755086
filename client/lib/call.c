#include "client/lib/call.h"

#include <stdlib.h>

#include "proto/query.h"

#define BROWSE_TIMEOUT SECONDS(300)

/* The broker's deadline is earlier by this, so that its account of a time-out arrives in time. */
#define HEAD_START MILLISECONDS(50)

_Static_assert((int)BURPMQ_CANCELLED == STATUS_CANCELLED && (int)BURPMQ_UNKNOWN == STATUS_UNKNOWN,
               "the public statuses are the protocol's");

static nanos_t default_timeout(bytes_t text)
{
    query_t query;
    problem_t ignored;
    return query_parse(&query, text, &ignored) && query_browses(&query) ? BROWSE_TIMEOUT
                                                                        : DEFAULT_TIMEOUT;
}

call_t *call_new(message_type_t type, const char *query, const call_options_t *options, nanos_t now)
{
    size_t size = strlen(query);
    call_t *call = calloc(1, sizeof *call + size + 1);
    if (!call)
        return NULL;
    call->type = type;
    call->query = (bytes_t){memcpy(call + 1, query, size + 1), size};
    call->options = *options;
    call->made_at = now;
    call->deadline = now + (options->timeout ? options->timeout : default_timeout(call->query));
    return call;
}

message_t call_request(const call_t *call, nanos_t now)
{
    nanos_t left = call->deadline - now;
    return (message_t){
        .type = call->type,
        .id = call->id,
        .server = bytes_of(call->options.server),
        .query = call->query,
        .timeout_ms = MAX(to_milliseconds(left - MIN(HEAD_START, left / 10)), 1),
        .max_age_ms = (uint64_t)(call->options.max_age / MILLISECONDS(1)),
        .priority = message_priority(call->options.background),
        .no_wait = !call->may_wait,
    };
}

static void forget_answer(call_t *call)
{
    free(call->data);
    free(call->text);
    call->data = call->text = NULL;
    call->size = call->received = 0;
}

void call_fail(call_t *call, status_t status, bytes_t text)
{
    forget_answer(call);
    call->status = status;
    call->text = text.size ? strndup(text.data, text.size) : NULL;
}

bool call_absorb(call_t *call, const message_t *reply)
{
    status_t status = status_parse(reply->status);
    if (status != STATUS_OK) {
        call_fail(call, status, reply->text);
        return true;
    }
    if (reply->offset == 0) { /* the first chunk, perhaps of a second attempt */
        forget_answer(call);
        call->data = reply->size < PTRDIFF_MAX ? malloc(reply->size + 1) : NULL;
        if (!call->data) {
            call_fail(call, STATUS_TOO_LARGE, bytes_of("this process has no memory for the reply"));
            return true;
        }
        call->size = reply->size;
    }
    if (reply->offset != call->received || reply->size != call->size ||
        reply->payload.size > call->size - call->received) {
        call_fail(call, STATUS_UNAVAILABLE, bytes_of("the reply's chunks do not fit together"));
        return true;
    }
    if (reply->payload.size)
        memcpy(call->data + call->received, reply->payload.data, reply->payload.size);
    call->received += reply->payload.size;
    call->data[call->received] = '\0';
    call->status = STATUS_OK;
    call->age_ms = reply->age_ms;
    return call->received == call->size;
}

burpmq_status_t burpmq_reply_status(const burpmq_reply_t *reply)
{
    return reply ? (burpmq_status_t)reply->status : BURPMQ_UNAVAILABLE;
}

const char *burpmq_reply_message(const burpmq_reply_t *reply)
{
    if (!reply)
        return "this process is out of memory";
    if (reply->status == STATUS_OK)
        return "";
    return reply->text ? reply->text : status_name(reply->status);
}

const char *burpmq_reply_data(const burpmq_reply_t *reply)
{
    return reply && reply->data ? reply->data : "";
}

size_t burpmq_reply_size(const burpmq_reply_t *reply)
{
    return reply ? reply->size : 0;
}

double burpmq_reply_age(const burpmq_reply_t *reply)
{
    return reply ? (double)reply->age_ms / 1000 : 0;
}

uint64_t burpmq_reply_id(const burpmq_reply_t *reply)
{
    return reply ? reply->id : 0;
}

void *burpmq_reply_tag(const burpmq_reply_t *reply)
{
    return reply ? reply->tag : NULL;
}

void burpmq_reply_destroy(burpmq_reply_t **reply)
{
    if (*reply)
        forget_answer(*reply);
    free(*reply);
    *reply = NULL;
}

const char *burpmq_status_name(burpmq_status_t status)
{
    return status_name((status_t)status);
}
