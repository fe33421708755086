/* A message of the protocol, and its msgpack header. docs/protocol.md says which type has which
 * fields. A field that is absent is zero, and one that is zero is not written. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"
#include "proto/status.h"

enum {
    PROTOCOL_VERSION = 1,
    HEADER_MAX = 64 * 1024,
    CHUNK_SIZE = 256 * 1024,
    CREDIT_STEP = 128 * 1024,    /* a reader sends credit once it has read this much */
    STREAM_WINDOW = 1024 * 1024, /* what a client lets a stream send ahead of its reading */
};

/* What a peer understands beyond the first release of version 1. A peer ignores fields that it
 * doesn't know, so anything that must not be ignored is sent only to a peer that lists it. */
#define FEATURE_CALL "call"
#define FEATURE_LIMIT "limit"
#define FEATURES FEATURE_CALL "," FEATURE_LIMIT

#define DEFAULT_TIMEOUT SECONDS(30)
#define LONGEST_TIME SECONDS(7 * 86400) /* a longer timeout or max_age counts as this */
#define OUTAGE_GRACE SECONDS(3)         /* requests wait through this much of an outage */

typedef enum {
    MESSAGE_UNKNOWN,
    MESSAGE_HELLO,
    MESSAGE_WELCOME,
    MESSAGE_QUERY,
    MESSAGE_VERSIONS,
    MESSAGE_STATUS,
    MESSAGE_REPLY,
    MESSAGE_CREDIT,
    MESSAGE_CANCEL,
    MESSAGE_PING,
    MESSAGE_PONG,
    MESSAGE_LEAVE,
    MESSAGE_BYE,
    MESSAGE_REPORT,
    MESSAGE_GONE,
    MESSAGE_CALL,
    MESSAGE_CHUNK,
} message_type_t;

/* It owns none of its bytes. */
typedef struct {
    message_type_t type;
    uint64_t id;

    uint64_t version;
    bytes_t role;
    bytes_t features;
    bytes_t methods;
    uint64_t instance;
    uint64_t window;
    uint64_t max_request;

    bytes_t server;
    bytes_t query;
    bytes_t method;
    bytes_t client; /* a burp client */
    uint64_t timeout_ms;
    uint64_t max_age_ms;
    bytes_t priority;
    bool no_wait;
    bool zstd; /* the reply may be compressed */
    uint64_t caller;
    bytes_t key;   /* the name of the caller's */
    bytes_t limit; /* that key's, as client_limit.h describes */

    bytes_t status;
    bytes_t text;
    uint64_t age_ms;
    uint64_t size;
    uint64_t offset;
    uint64_t plain_size; /* of a compressed payload: see content.h */

    uint64_t bytes;
    uint64_t ready;
    uint64_t ready_since;

    bytes_t payload; /* the second frame */
} message_t;

/* The header, written to `buffer`. Empty if it doesn't fit. */
bytes_t message_encode(const message_t *message, char buffer[static HEADER_MAX]);

/* Fails if the header is malformed. Otherwise the message points into it. */
MUST_CHECK bool message_decode(message_t *message, bytes_t header);

/* A reply that ends request `id` with a failure. `text` must be UTF-8. */
static inline message_t message_failure(uint64_t id, status_t status, const char *text)
{
    return (message_t){.type = MESSAGE_REPLY,
                       .id = id,
                       .status = bytes_of(status_name(status)),
                       .text = bytes_of(text)};
}

static inline nanos_t message_duration(uint64_t milliseconds)
{
    return MILLISECONDS(MIN(milliseconds, to_milliseconds(LONGEST_TIME)));
}

static inline nanos_t message_timeout(const message_t *request)
{
    return request->timeout_ms ? message_duration(request->timeout_ms) : DEFAULT_TIMEOUT;
}

static inline bool message_opens_stream(const message_t *request)
{
    return request->type == MESSAGE_CALL && request->window > 0;
}

static inline bool message_is_background(const message_t *request)
{
    return bytes_are(request->priority, "background");
}

static inline bytes_t message_priority(bool background)
{
    return bytes_of(background ? "background" : NULL);
}
