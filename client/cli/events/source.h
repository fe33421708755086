/* The stream of one server's events, a row at a time. It holds at most one chunk, so the worker
 * waits for a slow sink. It can always be opened again at the server's position. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/events/positions.h"
#include "client/cli/events/request.h"

typedef struct {
    position_t *position;
    uint64_t stream;   /* 0 while none is open */
    json_t *row;       /* the next one, or NULL */
    failure_t failure; /* why the last stream ended; BURPMQ_OK if it was complete */
    burpmq_reply_t *chunk;
    bytes_t unread;  /* the rest of the chunk */
    bool is_garbled; /* a line was not a row, and the stream has been cancelled */
} source_t;

/* The source is the tag of the stream's replies. */
void source_open(source_t *source, const events_request_t *request, int64_t since, burpmq_t *mq);

/* Takes a reply of its stream. Call it only while there is no row. */
void source_take(source_t *source, burpmq_reply_t **reply, burpmq_t *mq);

/* Moves on to the next row of the chunk, if there is one. */
void source_advance(source_t *source, burpmq_t *mq);

void source_clear(source_t *source);

/* Gives a position to each server that the broker's status names. */
void source_add_servers(positions_t *positions, const json_t *status);

/* Whether the request covers the server. */
bool source_is_wanted(const position_t *position, const events_request_t *request);

/* Reports the failure on standard error, and as JSON if that was asked for. Returns its code. */
MUST_CHECK exit_code_t source_report(const source_t *source, const events_request_t *request);
