#include "worker/session/caller.h"

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"

enum {
    BACKLOG_MAX = 8,
    BACKLOG_SHARE = 16, /* one part in this of max_held, so that a stalled reader can't fill it */
};

caller_t *caller_new(uint64_t id, books_t *books, caller_send_fn *send, void *arg)
{
    caller_t *caller = NEW(caller_t);
    *caller = (caller_t){.id = id, .books = books, .send = send, .arg = arg};
    TAILQ_INIT(&caller->requests);
    TAILQ_INIT(&caller->outbox);
    for (size_t kind = 0; kind < COUNT_OF(caller->backlogs); kind++)
        TAILQ_INIT(&caller->backlogs[kind].held);
    return caller;
}

void caller_destroy(caller_t **caller)
{
    free(*caller);
    *caller = NULL;
}

static size_t size_of(const request_t *request)
{
    return sizeof *request + request->text.size;
}

static backlog_t *backlog_of(const request_t *request)
{
    return &request->caller->backlogs[request->query.kind];
}

request_t *caller_add(caller_t *caller, const message_t *message, const query_t *query, nanos_t now)
{
    char buffer[QUERY_TEXT_SIZE];
    bytes_t text = query ? query_format(query, buffer) : bytes_of("versions");
    request_t *request = must(malloc(sizeof *request + text.size));
    *request = (request_t){
        .caller = caller,
        .id = message->id,
        .for_versions = !query,
        .text = {memcpy(request + 1, text.data, text.size), text.size},
        .background = message_is_background(message),
        .arrived_at = now,
        .not_before = now - message_duration(message->max_age_ms),
        .deadline = now + message_timeout(message),
    };
    if (query)
        request->query = query_within(query, request->text);
    TAILQ_INSERT_TAIL(&caller->requests, request, in_caller);
    caller->request_bytes += size_of(request);
    caller->books->request_bytes += size_of(request);
    return request;
}

request_t *caller_find(const caller_t *caller, uint64_t id)
{
    request_t *request;
    TAILQ_FOREACH(request, &caller->requests, in_caller)
        if (request->id == id)
            break;
    return request;
}

void caller_drop(request_t *request)
{
    caller_t *caller = request->caller;
    backlog_t *backlog = backlog_of(request);
    if (request->state == REQUEST_HELD)
        TAILQ_REMOVE(&backlog->held, request, in_line);
    if (request->state == REQUEST_SENDING) {
        TAILQ_REMOVE(&caller->outbox, request, in_line);
        caller->outbox_count--;
        backlog->count--;
        backlog->bytes -= request->reply->size;
        if (--request->reply->readers == 0)
            caller->books->metrics.held_bytes -= request->reply->size;
        blob_release(&request->reply);
    }
    TAILQ_REMOVE(&caller->requests, request, in_caller);
    caller->request_bytes -= size_of(request);
    caller->books->request_bytes -= size_of(request);
    free(request);
}

static void finish(request_t *request, nanos_t now)
{
    metrics_t *metrics = &request->caller->books->metrics;
    metrics->request_microseconds += (uint64_t)(now - request->arrived_at) / 1000;
    caller_drop(request);
}

void caller_refuse(caller_t *caller, uint64_t id, status_t status, const char *text)
{
    char *printable = text_printable(bytes_of(text));
    message_t reply = message_failure(id, status, printable);
    caller->send(caller->arg, &reply);
    caller->books->metrics.requests++;
    caller->books->metrics.requests_failed++;
    free(printable);
}

void caller_fail(request_t *request, status_t status, const char *text, nanos_t now)
{
    caller_refuse(request->caller, request->id, status, text);
    finish(request, now);
}

static void send_chunk(caller_t *caller, request_t *request, nanos_t now)
{
    bytes_t chunk = bytes_after(blob_bytes(request->reply), request->sent);
    chunk.size = MIN(chunk.size, CHUNK_SIZE);
    caller->send(caller->arg, &(message_t){
                                  .type = MESSAGE_REPLY,
                                  .id = request->id,
                                  .caller = caller->id,
                                  .status = bytes_of(status_name(STATUS_OK)),
                                  .age_ms = to_milliseconds(now - request->asked_at),
                                  .size = request->reply->size,
                                  .offset = request->sent,
                                  .payload = chunk,
                              });
    request->sent += chunk.size;
    caller->unread += chunk.size;
}

static void flush(caller_t *caller, nanos_t now)
{
    uint64_t most = (uint64_t)caller->books->settings->worker.max_unread;
    while (caller->outbox_count && caller->unread < most) {
        request_t *request = TAILQ_FIRST(&caller->outbox);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it can't see that finish unlinks a request */
        send_chunk(caller, request, now);
        TAILQ_REMOVE(&caller->outbox, request, in_line);
        TAILQ_INSERT_TAIL(&caller->outbox, request, in_line);
        if (request->sent == request->reply->size) {
            caller->books->metrics.requests++;
            finish(request, now);
        }
    }
}

void caller_answer(request_t *request, blob_t *reply, nanos_t asked_at, nanos_t now)
{
    caller_t *caller = request->caller;
    request->reply = blob_share(reply);
    request->asked_at = asked_at;
    if (reply->readers++ == 0)
        caller->books->metrics.held_bytes += reply->size;
    request->state = REQUEST_SENDING;
    TAILQ_INSERT_TAIL(&caller->outbox, request, in_line);
    caller->outbox_count++;
    backlog_of(request)->count++;
    backlog_of(request)->bytes += reply->size;
    flush(caller, now);
}

void caller_credit(caller_t *caller, uint64_t bytes, nanos_t now)
{
    caller->unread -= MIN(caller->unread, bytes);
    flush(caller, now);
}

static bool has_room(const caller_t *caller, const backlog_t *backlog)
{
    size_t most = (size_t)caller->books->settings->worker.max_held / BACKLOG_SHARE;
    return backlog->count < BACKLOG_MAX && backlog->bytes < most;
}

bool caller_hold(request_t *request)
{
    backlog_t *backlog = backlog_of(request);
    if (has_room(request->caller, backlog))
        return false;
    request->state = REQUEST_HELD;
    TAILQ_INSERT_TAIL(&backlog->held, request, in_line);
    return true;
}

request_t *caller_release(caller_t *caller)
{
    for (size_t kind = 0; kind < COUNT_OF(caller->backlogs); kind++) {
        backlog_t *backlog = &caller->backlogs[kind];
        request_t *request = TAILQ_FIRST(&backlog->held);
        if (request && has_room(caller, backlog)) {
            TAILQ_REMOVE(&backlog->held, request, in_line);
            request->state = REQUEST_LOOSE;
            return request;
        }
    }
    return NULL;
}
