#include "worker/session/request.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "worker/common/held.h"

#define KEEPALIVE_MOST SECONDS(10)

enum {
    PIECE_LEAST = 16 * 1024,     /* so that a small reply isn't cut in two by the window's end */
    PIECE_MOST = CHUNK_SIZE / 2, /* the other half is for a producer to complete its last entry */
    PLAIN_RUN = 16, /* after a piece that doesn't shrink, so many times its size go untried */
};

static context_t *context_of(const request_t *request)
{
    return request->caller->all->context;
}

static backlog_t *backlog_of(const request_t *request)
{
    return &request->caller->backlogs[request->group];
}

static bool is_stream(const request_t *request)
{
    return request->group == GROUP_STREAM;
}

static void destroy(request_t *request)
{
    context_t *context = context_of(request);
    timers_cancel(context->timers, &request->deadline);
    held_release(context, &request->held);
    producer_destroy(&request->producer);
    TAILQ_REMOVE(&request->caller->requests, request, in_caller);
    request->caller->request_bytes -= request->size;
    context->request_bytes -= request->size;
    free(request);
}

/* The only place where a request's state changes. REQUEST_ENDED frees the request. */
static void move(request_t *request, request_state_t state)
{
    backlog_t *backlog = backlog_of(request);
    if (request->state == REQUEST_HELD) {
        TAILQ_REMOVE(&backlog->held, request, in_backlog);
    } else if (request->state == REQUEST_WORKING && request->handler->stop) {
        request->handler->stop(request);
    } else if (request->state == REQUEST_SENDING) {
        TAILQ_REMOVE(&backlog->sending, request, in_backlog);
        backlog->count--;
        backlog->bytes -= request->producer->size;
        caller_wake(request->caller); /* it may now have room for a held request */
    }

    request->state = state;
    if (state == REQUEST_HELD) {
        TAILQ_INSERT_TAIL(&backlog->held, request, in_backlog);
    } else if (state == REQUEST_WORKING) {
        memset(request->data, 0, request->handler->data_size);
    } else if (state == REQUEST_SENDING) {
        TAILQ_INSERT_TAIL(&backlog->sending, request, in_backlog);
        backlog->count++;
        backlog->bytes += request->producer->size;
        caller_wake(request->caller);
    } else if (state == REQUEST_ENDED) {
        destroy(request);
    }
}

void request_drop(request_t *request)
{
    move(request, REQUEST_ENDED);
}

static void finish(request_t *request, nanos_t now)
{
    context_of(request)->metrics.request_microseconds +=
        (uint64_t)(now - request->arrived_at) / 1000;
    move(request, REQUEST_ENDED);
}

void request_refuse(caller_t *caller, uint64_t id, status_t status, const char *text)
{
    char *printable = text_printable(bytes_of(text));
    message_t reply = message_failure(id, status, printable);
    caller_send(caller, &reply);
    free(printable);
    caller->all->context->metrics.requests++;
    caller->all->context->metrics.requests_failed++;
}

void request_fail(request_t *request, status_t status, const char *text, nanos_t now)
{
    request_refuse(request->caller, request->id, status, text);
    finish(request, now);
}

static void set_deadline(request_t *request, nanos_t now)
{
    timers_set(context_of(request)->timers, &request->deadline, now + request->timeout);
}

/* When a stream has to send something, or its caller may take it for dead. */
static nanos_t keepalive_due(const request_t *request)
{
    return request->sent_at + MIN(request->timeout / 3, KEEPALIVE_MOST);
}

static void on_more(void *arg, status_t status, const char *text, nanos_t now)
{
    request_t *request = arg;
    if (request->state != REQUEST_WAITING)
        return;
    set_deadline(request, now);
    move(request, REQUEST_SENDING);
}

static void on_deadline(void *arg, nanos_t now)
{
    request_t *request = arg;
    if (request->state == REQUEST_WAITING) {
        on_more(request, STATUS_OK, "", now);
        return;
    }
    problem_t problem = {"the deadline passed before the caller had read its replies"};
    if (request->state == REQUEST_WORKING)
        problem_set(&problem, "the deadline passed %s", request->handler->explain_delay(request));
    else if (is_stream(request))
        problem_set(&problem, "the caller read nothing of the stream for %g s",
                    to_seconds(request->timeout));
    request_fail(request, STATUS_TIMEOUT, problem.text, now);
}

request_t *request_new(caller_t *caller, const handler_t *handler, const struct backend *backend,
                       const message_t *message, const query_t *query, nanos_t now)
{
    char buffer[QUERY_TEXT_SIZE];
    bytes_t text = query ? query_format(query, buffer) : message->client;
    bytes_t params = message->type == MESSAGE_CALL ? message->payload : (bytes_t){0};
    size_t size = sizeof(request_t) + handler->data_size + text.size + params.size +
                  message->key.size + message->limit.size;
    request_t *request = must(malloc(size));
    *request = (request_t){
        .backend = backend,
        .data = request + 1,
        .flow = &caller->flow,
        .priority = message_is_background(message) ? PRIORITY_BACKGROUND : PRIORITY_INTERACTIVE,
        .not_before = now - message_duration(message->max_age_ms),
        .caller = caller,
        .handler = handler,
        .id = message->id,
        .size = size,
        .group = message_opens_stream(message) ? GROUP_STREAM : GROUP_CALL,
        .arrived_at = now,
        .sent_at = now,
        .timeout = method_timeout(method_of(message), message),
        .deadline = {on_deadline, request},
        .allowed = message->window,
        .compress_from = message->zstd ? 0 : UINT64_MAX,
    };
    char *behind = (char *)request->data + handler->data_size;
    request->params = bytes_store(&behind, params);
    request->key_name = bytes_store(&behind, message->key);
    request->client_limit = bytes_store(&behind, message->limit);
    request->burp_client = bytes_store(&behind, text);
    if (query) {
        request->query = query_within(query, request->burp_client);
        request->burp_client = request->query.client;
        request->group = query->kind;
    }
    TAILQ_INSERT_TAIL(&caller->requests, request, in_caller);
    caller->request_bytes += size;
    caller->all->context->request_bytes += size;
    set_deadline(request, now);
    return request;
}

bool request_hold(request_t *request)
{
    if (caller_has_room(request->caller, request->group))
        return false;
    move(request, REQUEST_HELD);
    return true;
}

void request_start(request_t *request, nanos_t now)
{
    if (request_hold(request))
        return;
    move(request, REQUEST_WORKING);
    request->handler->start(request, now);
}

/* A small reply needn't keep a large source in memory: it can be produced whole instead. */
static void detach_from_source(producer_t **producer)
{
    blob_t *whole = blob_new();
    if ((*producer)->produce(*producer, whole, SIZE_MAX, &(problem_t){0}) == STATUS_OK) {
        producer_destroy(producer);
        *producer = producer_of_blob(whole);
    }
    blob_release(&whole);
}

/* A source that nothing holds yet comes from the cache, so it costs no more memory until it is
 * evicted. It may therefore take max_held past its limit, but only from below. */
static bool source_fits(const context_t *context, const blob_t *source)
{
    return source->holders || source->size <= CHUNK_SIZE || held_has_room(context, 0);
}

/* A stream can't be held until the others have been read, since its caller may read it first. */
static bool streams_fill_share(const request_t *request)
{
    size_t size = 0;
    const request_t *other;
    TAILQ_FOREACH(other, &request->caller->requests, in_caller)
        size += is_stream(other) && other->held ? other->held->size / other->held->holders : 0;
    return size >= caller_share(request->caller);
}

void request_answer(request_t *request, producer_t *producer, nanos_t asked_at, nanos_t now)
{
    context_t *context = context_of(request);
    request->producer = producer;
    producer->more = (wakeup_t){on_more, request};
    problem_t problem;
    if (producer->size > (uint64_t)context->settings->worker.max_reply) {
        problem_set(&problem, "the reply is over the worker's max_reply of %" PRId64 " bytes",
                    context->settings->worker.max_reply);
        request_fail(request, STATUS_TOO_LARGE, problem.text, now);
        return;
    }
    if (is_stream(request) && producer->source->size && !producer->source->holders &&
        streams_fill_share(request)) {
        request_fail(request, STATUS_BUSY,
                     "this caller's open streams take its share of the worker's max_held. Read or "
                     "cancel one first",
                     now);
        return;
    }
    if (!source_fits(context, producer->source)) {
        if (is_stream(request) || producer->size > CHUNK_SIZE) {
            request_fail(request, STATUS_BUSY, held_explain(context).text, now);
            return;
        }
        detach_from_source(&request->producer);
    }
    request->held = held_acquire(context, request->producer->source);
    request->asked_at = asked_at;
    move(request, REQUEST_SENDING);
}

/* Replies take turns, but only the first few of a group: a client holds each until it is whole. */
static void take_turn(request_t *request)
{
    request_list_t *sending = &backlog_of(request)->sending;
    request_t *last = request;
    for (size_t i = 1; i < BACKLOG_MAX && TAILQ_NEXT(last, in_backlog); i++)
        last = TAILQ_NEXT(last, in_backlog);
    if (last != request) {
        TAILQ_REMOVE(sending, request, in_backlog);
        TAILQ_INSERT_AFTER(sending, last, request, in_backlog);
    }
}

static bool compresses(const request_t *request)
{
    return request->sent >= request->compress_from;
}

/* Callers can share a reply's frames only if it is cut at the same places for each of them. */
static size_t piece_limit(const request_t *request, size_t window)
{
    if (compresses(request) && request->producer->is_verbatim && !is_stream(request))
        return PIECE_MOST;
    size_t most = request->producer->is_verbatim ? CHUNK_SIZE : PIECE_MOST;
    size_t limit = MIN(MAX(window, PIECE_LEAST), most);
    return is_stream(request) ? (size_t)MIN(limit, request->allowed - request->sent) : limit;
}

static void compress_payload(request_t *request, message_t *message)
{
    bytes_t piece = message->payload;
    if (!compresses(request) || piece.size < COMPRESS_LEAST)
        return;
    const producer_t *producer = request->producer;
    bytes_t frame =
        compressor_frame(context_of(request)->compressor, piece,
                         producer->is_verbatim ? producer->source : NULL, request->sent);
    if (frame.size) {
        message->payload = frame;
        message->plain_size = piece.size;
    } else {
        request->compress_from = request->sent + PLAIN_RUN * piece.size;
    }
}

static void send_piece(request_t *request, message_type_t type, bytes_t payload, nanos_t now)
{
    message_t message = {
        .type = type, .id = request->id, .caller = request->caller->id, .payload = payload};
    if (type == MESSAGE_REPLY) {
        message.status = bytes_of(status_name(STATUS_OK));
        message.age_ms = to_milliseconds(now - request->asked_at);
        message.size = request->producer->size;
    }
    if (payload.size || type == MESSAGE_CHUNK)
        message.offset = request->sent;
    compress_payload(request, &message);
    request->sent += payload.size;
    request->sent_at = now;
    caller_send(request->caller, &message);
}

static void continue_stream(request_t *request, nanos_t now)
{
    set_deadline(request, now);
    if (request->sent >= request->allowed) {
        move(request, REQUEST_PAUSED);
    } else if (request->producer->more.list) {
        timers_set(context_of(request)->timers, &request->deadline, keepalive_due(request));
        move(request, REQUEST_WAITING);
    } else {
        move(request, REQUEST_SENDING);
    }
}

void request_send(request_t *request, size_t window, blob_t *buffer, nanos_t now)
{
    if (now >= request->deadline.due) {
        on_deadline(request, now);
        return;
    }
    producer_t *producer = request->producer;
    problem_t problem;
    buffer->size = 0;
    waitlist_leave(&producer->more);
    status_t status = producer->produce(producer, buffer, piece_limit(request, window), &problem);
    if (status == STATUS_OK && buffer->size > CHUNK_SIZE) {
        status = STATUS_TOO_LARGE;
        problem_set(&problem, "a row of the result has over %d bytes", CHUNK_SIZE / 2);
    }
    if (status != STATUS_OK) {
        request_fail(request, status, problem.text, now);
        return;
    }

    if (!is_stream(request) || buffer->size || now >= keepalive_due(request))
        send_piece(request, is_stream(request) ? MESSAGE_CHUNK : MESSAGE_REPLY, blob_bytes(buffer),
                   now);
    if (producer->finished) {
        if (is_stream(request))
            send_piece(request, MESSAGE_REPLY, (bytes_t){0}, now);
        context_of(request)->metrics.requests++;
        finish(request, now);
    } else if (is_stream(request)) {
        continue_stream(request, now);
    } else {
        take_turn(request);
    }
}

void request_credit(request_t *request, uint64_t bytes, nanos_t now)
{
    if (!is_stream(request))
        return;
    request->allowed += MIN(bytes, UINT64_MAX - request->allowed);
    if (request->state != REQUEST_WAITING)
        set_deadline(request, now);
    if (request->state == REQUEST_PAUSED && request->sent < request->allowed)
        move(request, REQUEST_SENDING);
}
