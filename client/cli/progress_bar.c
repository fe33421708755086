#include "client/cli/progress_bar.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "client/cli/fatal_signal.h"

#define ERASE_LINE "\r\033[K"

enum { BAR_WIDTH = 20 };

static volatile sig_atomic_t is_shown;

void progress_bar_hide(void)
{
    if (is_shown && write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1) >= 0)
        is_shown = false;
}

/* 0 if standard error is no terminal to draw on, or the command is a background job. */
static int columns(void)
{
    const char *type = getenv("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || (type && strcmp(type, "dumb") == 0) ||
        (foreground > 0 && foreground != getpgrp()))
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

void progress_bar_show(const char *label, int64_t done, int64_t total, const char *figures)
{
    int width = columns();
    if (!width)
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '-', BAR_WIDTH);
    if (total > 0)
        memset(bar, '#', (size_t)((double)MIN(MAX(done, 0), total) / (double)total * BAR_WIDTH));
    char *line = must_format("%s [%s] %s", label, bar, figures);
    fatal_signal_add(progress_bar_hide);
    is_shown = true;
    /* A line that wrapped could not be erased, and the terminal echoes Ctrl-C in two columns. */
    fprintf(stderr, ERASE_LINE "%.*s", MAX(width - 3, 0), line);
    free(line);
}
