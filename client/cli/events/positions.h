/* How far each server's events have been dealt with, and that as the text of a cursor file. */
#pragma once

#include "base/value.h"
#include "client/cli/events/row.h"
#include "client/cli/events/seen.h"

typedef struct {
    char server[NAME_SIZE];
    char cursor[ROW_CURSOR_SIZE]; /* "" until the server has sent a row */
    seen_t *seen;
    int64_t down_since; /* a Unix time, from when a server_down is due until its server_up; or 0 */
    bool down_is_told;  /* that server_down has been dealt with */
} position_t;

/* Start from {0}. */
typedef struct {
    int64_t since; /* where a server without a cursor starts; 0 for all of its journal */
    position_t **items;
    size_t count;
} positions_t;

/* The server's position, which is added if it is new. The name must be valid. */
position_t *positions_get(positions_t *positions, const char *server);

/* Clear *positions afterwards, whatever the outcome. `path` is for messages. */
MUST_CHECK bool positions_parse(positions_t *positions, bytes_t text, const char *path,
                                problem_t *problem);

/* Free the text. */
MUST_CHECK char *positions_format(const positions_t *positions);

void positions_clear(positions_t *positions);
