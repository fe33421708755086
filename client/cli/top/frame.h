/* One frame of top, as text. */
#pragma once

#include "client/cli/top/watch.h"

typedef struct {
    size_t columns, rows;
} top_size_t;

/* Lines of printable text: the actions, an empty line, then the servers. They fit `size`; with
 * NULL, nothing is cut and the bars are ASCII. Free it. */
MUST_CHECK char *top_frame(const top_watch_t *watch, const top_size_t *size, nanos_t now);
