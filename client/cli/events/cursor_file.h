/* The file that --cursor names. One process at a time may use it, and holds FILE.lock meanwhile. */
#pragma once

#include "client/cli/events/positions.h"

typedef struct cursor_file cursor_file_t;

/* Reads the file into *positions, unless it is missing or empty. It then saves it, so that a first
 * run's start is on the disk before any server is asked. */
MUST_CHECK cursor_file_t *cursor_file_open(const char *path, positions_t *positions,
                                           problem_t *problem);
void cursor_file_close(cursor_file_t **file);

MUST_CHECK bool cursor_file_save(cursor_file_t *file, const positions_t *positions,
                                 problem_t *problem);
