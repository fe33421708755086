/* A request in the worker, from its arrival to the last byte of its reply.
 *
 * Its caller owns it. One function in request.c changes its state, and docs/architecture.md has a
 * diagram of the states. A method sees the request only while it is REQUEST_WORKING. */
#pragma once

#include "proto/client_limit.h"
#include "proto/method.h"
#include "worker/common/producer.h"
#include "worker/session/caller.h"

typedef struct request request_t;

/* What a method does. One that never waits needs only `start`. */
typedef struct {
    size_t data_size;

    /* Answers, fails or holds the request, now or later. request->data starts as all zeroes. */
    void (*start)(request_t *request, nanos_t now);

    /* The request has left REQUEST_WORKING, for whatever reason: stop waiting for anything. */
    void (*stop)(request_t *request);

    /* Completes "the deadline passed ...". */
    const char *(*explain_delay)(const request_t *request);
} handler_t;

typedef enum {
    REQUEST_NEW,
    REQUEST_HELD,    /* it waits for its caller to read earlier replies */
    REQUEST_WORKING, /* its method has it */
    REQUEST_SENDING, /* it has a producer, and waits for its turn */
    REQUEST_PAUSED,  /* it is a stream that has used up its own credit */
    REQUEST_WAITING, /* it is a stream whose producer has nothing to give yet */
    REQUEST_ENDED,
} request_state_t;

struct request {
    /* For its method. The bytes are stored behind the struct. */
    const struct backend *backend;
    void *data;    /* data_size bytes */
    query_t query; /* for a `query` */
    bytes_t burp_client;
    bytes_t params;
    bytes_t key_name; /* for a method that needs more than PERMISSION_READ */
    bytes_t client_limit;
    flow_t *flow;
    priority_t priority;
    nanos_t not_before; /* burp must have been asked at this time or later */

    /* The session's. */
    caller_t *caller;
    const handler_t *handler;
    uint64_t id;
    size_t size; /* in memory */
    size_t group;
    request_state_t state;
    TAILQ_ENTRY(request) in_caller;
    TAILQ_ENTRY(request) in_backlog; /* while it is held or sending */
    nanos_t arrived_at;
    nanos_t timeout;
    alarm_t deadline;
    producer_t *producer;
    blob_t *held; /* the producer's source, counted against max_held */
    nanos_t asked_at;
    nanos_t sent_at;
    uint64_t sent;          /* before compression */
    uint64_t allowed;       /* for a stream: `sent` may reach this without further credit */
    uint64_t compress_from; /* pieces before this offset go as they are */
};

/* The broker has checked the client that a request names. A method that lists clients asks this. */
static inline bool request_may_see(const request_t *request, bytes_t burp_client)
{
    return client_limit_allows(request->client_limit, burp_client);
}

/* For methods. After each of these, the request may be gone. */

/* Takes the producer. burp was asked at `asked_at`. */
void request_answer(request_t *request, producer_t *producer, nanos_t asked_at, nanos_t now);
void request_fail(request_t *request, status_t status, const char *text, nanos_t now);

/* If the caller's replies are piling up, stops the method and returns true. The method is started
 * again once the caller has caught up. Ask before doing anything costly. */
MUST_CHECK bool request_hold(request_t *request);

/* For the session. */

/* `query` is NULL unless the message is one. */
request_t *request_new(caller_t *caller, const handler_t *handler, const struct backend *backend,
                       const message_t *message, const query_t *query, nanos_t now);

/* Starts a request that is new or held, unless it must be held. */
void request_start(request_t *request, nanos_t now);

/* Produces and sends one chunk, using `buffer`. The caller may be sent about `window` bytes. */
void request_send(request_t *request, size_t window, blob_t *buffer, nanos_t now);

/* Credit for a stream. */
void request_credit(request_t *request, uint64_t bytes, nanos_t now);

/* Ends it without a word. */
void request_drop(request_t *request);

/* Fails a request that was never made. */
void request_refuse(caller_t *caller, uint64_t id, status_t status, const char *text);
