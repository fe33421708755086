#include "client/lib/call.h"

#include <stdlib.h>

#include "proto/content.h"
#include "proto/method.h"
#include "proto/query.h"

#define BROWSE_TIMEOUT SECONDS(300)

/* The broker is given this much less time, so that its reply, which knows the cause of a timeout,
 * arrives before the library's own deadline. */
#define HEAD_START MILLISECONDS(50)

_Static_assert((int)BURPMQ_CANCELLED == STATUS_CANCELLED && (int)BURPMQ_UNKNOWN == STATUS_UNKNOWN,
               "the public statuses are the protocol's");

static nanos_t default_timeout(const request_t *request, const method_t *method)
{
    query_t query;
    problem_t ignored;
    if (query_parse(&query, request->query, &ignored) && query_browses(&query))
        return BROWSE_TIMEOUT;
    return method ? method->timeout : DEFAULT_TIMEOUT;
}

/* Copies the bytes to *space, and moves that past them. */
static bytes_t store(char **space, bytes_t bytes)
{
    bytes_t copy = {*space, bytes.size};
    if (bytes.size)
        *space = mempcpy(*space, bytes.data, bytes.size);
    return copy;
}

call_t *call_new(const request_t *request, const call_options_t *options, nanos_t now)
{
    call_t *call = calloc(1, sizeof *call + request->query.size + request->method.size +
                                 request->client.size + request->params.size);
    if (!call)
        return NULL;
    char *space = (char *)(call + 1);
    call->request = *request;
    call->request.query = store(&space, request->query);
    call->request.method = store(&space, request->method);
    call->request.client = store(&space, request->client);
    call->request.params = store(&space, request->params);
    call->options = *options;
    TAILQ_INIT(&call->chunks);

    const method_t *method =
        method_of(&(message_t){.type = request->type, .method = request->method});
    call->retries = method ? method->flags & METHOD_RETRIES : request->type == MESSAGE_STATUS;
    call->may_wait = !call->retries; /* it gets only one attempt */
    call->timeout = options->timeout ? options->timeout : default_timeout(request, method);
    call->made_at = now;
    call->deadline = now + call->timeout;
    return call;
}

message_t call_message(const call_t *call, nanos_t now)
{
    const request_t *request = &call->request;
    nanos_t limit = request->is_stream ? call->timeout : call->deadline - now;
    return (message_t){
        .type = request->type,
        .id = call->id,
        .server = bytes_of(call->options.server),
        .query = request->query,
        .method = request->method,
        .client = request->client,
        .payload = request->params,
        .window = request->is_stream ? STREAM_WINDOW : 0,
        .timeout_ms = MAX(to_milliseconds(limit - MIN(HEAD_START, limit / 10)), 1),
        .max_age_ms = (uint64_t)(call->options.max_age / MILLISECONDS(1)),
        .priority = message_priority(call->options.background),
        .no_wait = !call->may_wait,
        .zstd = true,
    };
}

bool call_may_resend(const call_t *call)
{
    return call->retries && !(call->request.is_stream && call->received > 0);
}

static void forget_answer(call_t *call)
{
    free(call->data);
    free(call->text);
    call->data = call->text = NULL;
    call->size = 0;
}

void call_fail(call_t *call, status_t status, bytes_t text)
{
    forget_answer(call);
    call->status = status;
    call->text = text.size ? strndup(text.data, text.size) : NULL;
}

static call_progress_t reject_misfit(call_t *call)
{
    call_fail(call, STATUS_UNAVAILABLE, bytes_of("the reply's chunks do not fit together"));
    return CALL_REJECTED;
}

static call_progress_t reject_damaged(call_t *call)
{
    call_fail(call, STATUS_UNAVAILABLE, bytes_of("a chunk of the reply is damaged or too large"));
    return CALL_REJECTED;
}

static call_progress_t reject_for_memory(call_t *call)
{
    call_fail(call, STATUS_TOO_LARGE, bytes_of("this process has no memory for the reply"));
    return CALL_REJECTED;
}

static call_progress_t append_to_reply(call_t *call, const message_t *reply)
{
    if (reply->offset == 0) { /* the first chunk, perhaps of a second attempt */
        forget_answer(call);
        call->data = reply->size < PTRDIFF_MAX ? malloc((size_t)reply->size + 1) : NULL;
        if (!call->data)
            return reject_for_memory(call);
        call->size = (size_t)reply->size;
        call->received = 0;
    }
    if (!call->data || reply->offset != call->received || reply->size != call->size ||
        content_size(reply) > call->size - call->received)
        return reject_misfit(call);
    if (!content_read(reply, call->data + call->received))
        return reject_damaged(call);
    call->received += content_size(reply);
    call->data[call->received] = '\0';
    call->status = STATUS_OK;
    call->age_ms = reply->age_ms;
    return call->received == call->size ? CALL_ENDED : CALL_CONTINUES;
}

/* Its data is for the caller to fill in. */
static call_t *chunk_new(call_t *stream, size_t size)
{
    call_t *chunk = malloc(sizeof *chunk);
    char *data = malloc(size + 1);
    if (!chunk || !data) {
        free(chunk);
        free(data);
        return NULL;
    }
    data[size] = '\0';
    *chunk = (call_t){.id = stream->id,
                      .tag = stream->tag,
                      .is_chunk = true,
                      .stream = stream,
                      .status = STATUS_OK,
                      .data = data,
                      .size = size};
    return chunk;
}

static call_progress_t append_to_stream(call_t *stream, const message_t *message, call_t **chunk)
{
    if (!stream->request.is_stream || message->offset != stream->received)
        return reject_misfit(stream);
    uint64_t size = content_size(message);
    if (!size)
        return CALL_CONTINUES;
    if (!(*chunk = chunk_new(stream, (size_t)MIN(size, CHUNK_SIZE))))
        return reject_for_memory(stream);
    if (!content_read(message, (*chunk)->data)) {
        burpmq_reply_destroy(chunk);
        return reject_damaged(stream);
    }
    stream->received += size;
    return CALL_CONTINUES;
}

call_progress_t call_receive(call_t *call, const message_t *message, call_t **chunk)
{
    *chunk = NULL;
    if (message->type == MESSAGE_CHUNK)
        return append_to_stream(call, message, chunk);
    status_t status = status_parse(message->status);
    if (status != STATUS_OK) {
        call_fail(call, status, message->text);
        return CALL_ENDED;
    }
    if (!call->request.is_stream)
        return append_to_reply(call, message);
    if (content_size(message))
        return reject_misfit(call);
    call->status = STATUS_OK;
    call->age_ms = message->age_ms;
    return CALL_ENDED;
}

int burpmq_reply_is_chunk(const burpmq_reply_t *reply)
{
    return reply && reply->is_chunk;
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
