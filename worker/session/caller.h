/* One client's connection, as the worker sees it: its requests, and the replies on their way.
 *
 * Replies leave in chunks, each reply in its turn, for as long as the caller has fewer than
 * max_unread bytes that it has not given credit for. It touches no socket and reads no clock. */
#pragma once

#include "conf/settings.h"
#include "proto/message.h"
#include "proto/metrics.h"
#include "worker/fetch/queue.h"

/* What all callers share. */
typedef struct {
    const settings_t *settings;
    metrics_t metrics;
    size_t request_bytes;
} books_t;

/* A caller's replies to one kind of query that it has yet to read, and the requests of that kind
 * that wait until it has. Kinds are apart so that small queries never wait for large ones. */
typedef struct {
    size_t count;
    size_t bytes;
    request_list_t held;
} backlog_t;

typedef void caller_send_fn(void *arg, const message_t *message);

struct caller {
    uint64_t id;
    books_t *books;
    caller_send_fn *send;
    void *arg;
    request_list_t requests; /* all */
    size_t request_bytes;
    request_list_t outbox;
    size_t outbox_count;
    backlog_t backlogs[QUERY_FILES + 1]; /* by query_kind_t */
    uint64_t unread;
    queue_places_t places;
    TAILQ_ENTRY(caller) in_service;
};

caller_t *caller_new(uint64_t id, books_t *books, caller_send_fn *send, void *arg);

/* It must have no requests left. */
void caller_destroy(caller_t **caller);

/* A loose request. `query` is NULL where burp's versions are asked for. */
request_t *caller_add(caller_t *caller, const message_t *message, const query_t *query,
                      nanos_t now);
request_t *caller_find(const caller_t *caller, uint64_t id);

/* Each of these ends a request that is neither in the queue nor on a fetch. */
void caller_answer(request_t *request, blob_t *reply, nanos_t asked_at, nanos_t now);
void caller_fail(request_t *request, status_t status, const char *text, nanos_t now);
void caller_drop(request_t *request);

/* For a request that was never added. */
void caller_refuse(caller_t *caller, uint64_t id, status_t status, const char *text);

void caller_credit(caller_t *caller, uint64_t bytes, nanos_t now);

/* If replies of its kind are piling up, keeps the loose request and returns true. */
MUST_CHECK bool caller_hold(request_t *request);

/* A held request, now loose, if the caller has caught up. Otherwise NULL. */
request_t *caller_release(caller_t *caller);
