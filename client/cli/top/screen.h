/* Full-screen use of the terminal. Signals are read from a signalfd, so the terminal's modes are
 * restored however top ends. */
#pragma once

#include <termios.h>

#include "client/cli/top/frame.h"

typedef struct {
    int signals;
    bool is_active; /* not while stopped or in the background */
    struct termios saved;
} top_screen_t;

/* Whether standard input and output are a terminal that this process may draw on. */
bool top_screen_exists(void);

/* The signals that it handles stay blocked until the process ends. */
MUST_CHECK bool top_screen_open(top_screen_t *screen, problem_t *problem);
void top_screen_close(top_screen_t *screen);

top_size_t top_screen_size(void);

/* Shows a frame. The first line, and any after an empty one, is bold. */
void top_screen_show(top_screen_t *screen, const char *frame);

/* Waits for a key, a signal, `fd` or the end of `limit`. False when it is time to quit. */
MUST_CHECK bool top_screen_wait(top_screen_t *screen, int fd, nanos_t limit);
