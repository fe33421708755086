/* A row of the stream `events`: an event or a bookmark. */
#pragma once

#include "base/runtime/json.h"
#include "proto/event_type.h"

enum { ROW_CURSOR_SIZE = 101 }; /* with the final NUL */

bool row_cursor_is_valid(const char *cursor);

/* NULL unless the line is a bookmark, or an event of this server. The row points into the line. */
MUST_CHECK json_t *row_parse(bytes_t line, const char *server);

bool row_is_event(const json_t *row);

/* A server_down or server_up that no worker has sent. Its id depends on `outage` alone. */
MUST_CHECK json_t *row_make(event_type_t type, const char *server, const char *outage, int64_t time,
                            const char *note);

/* Each writes one line that is safe for a terminal. */
void row_write_json(FILE *out, const json_t *event);
void row_write_text(FILE *out, const json_t *event);
