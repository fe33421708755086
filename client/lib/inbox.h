/* What waits for the application: calls that have ended and chunks of streams, in order of arrival.
 * So a stream's chunks are always taken before its end. */
#pragma once

#include "client/lib/call.h"

typedef struct {
    call_list_t ready;   /* it owns these */
    call_list_t streams; /* every stream whose end has not been taken */
} inbox_t;

void inbox_init(inbox_t *inbox);

/* Lets inbox_find_stream find a new stream. */
void inbox_add_stream(inbox_t *inbox, call_t *stream);
call_t *inbox_find_stream(const inbox_t *inbox, uint64_t id);

/* Takes a chunk, or a call that has ended. */
void inbox_add(inbox_t *inbox, call_t *reply);

/* Removes the next chunk or the end of `call`, or of any call if that is NULL.
 * Returns NULL if there is none. */
call_t *inbox_take(inbox_t *inbox, call_t *call);

/* Destroys the chunks that have not been taken, and returns whether there were any. */
bool inbox_drop_chunks(inbox_t *inbox, call_t *stream);
