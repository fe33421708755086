/* Where events go: to standard output or to the command. It moves a server's position only past
 * what has gone there, and keeps the cursor file up to date.
 *
 * A call lasts as long as the reader or the command takes. Meanwhile nothing is read from the
 * streams, which may so time out. A false result means that the program must end with `code`. */
#pragma once

#include "client/cli/events/cursor_file.h"
#include "client/cli/events/request.h"
#include "client/cli/output.h"

typedef struct {
    const events_request_t *request;
    positions_t positions;
    cursor_file_t *file; /* or NULL */
    bool is_unsaved;     /* more than bookmarks have moved the positions */
    nanos_t saved_at;
    bool has_news; /* an event other than a gap has gone out */
    exit_code_t code;
} sink_t;

/* Close it afterwards, whatever the outcome. */
MUST_CHECK bool sink_open(sink_t *sink, const events_request_t *request, problem_t *problem);
void sink_close(sink_t *sink);

/* Deals with a row of the server's stream. An event that has been had already is dropped. */
MUST_CHECK bool sink_take(sink_t *sink, position_t *position, const json_t *row);

/* Saves the positions, unless only bookmarks have moved them and they were saved not long ago. */
MUST_CHECK bool sink_checkpoint(sink_t *sink);

MUST_CHECK bool sink_save(sink_t *sink);

/* The server's stream has been lost since this Unix time, or is back. Each makes an event, unless
 * that is known already. */
MUST_CHECK bool sink_note_down(sink_t *sink, position_t *position, int64_t since,
                               const char *cause);
MUST_CHECK bool sink_note_up(sink_t *sink, position_t *position);
