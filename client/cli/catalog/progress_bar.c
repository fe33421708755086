#include "client/cli/catalog/progress_bar.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"

#define ERASE_LINE "\r\033[K"

enum { BAR_WIDTH = 20 };

static volatile sig_atomic_t is_shown;

void progress_bar_hide(void)
{
    if (is_shown && write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1) >= 0)
        is_shown = false;
}

static void hide_and_die(int number)
{
    progress_bar_hide();
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = hide_and_die, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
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

void progress_bar_show(catalog_progress_t progress)
{
    int width = columns();
    if (!width || progress.total <= 0)
        return;
    double share = (double)MIN(MAX(progress.done, 0), progress.total) / (double)progress.total;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    char *line = must_format("Cataloguing [%s] %s of %s backups", bar,
                             human_count(progress.done).text, human_count(progress.total).text);
    if (progress.seconds_left >= 0) {
        char *start = line;
        line = must_format("%s, about %s left", start, human_duration(progress.seconds_left).text);
        free(start);
    }
    catch_signals();
    is_shown = true;
    /* A line that wrapped could not be erased, and the terminal echoes Ctrl-C in two columns. */
    fprintf(stderr, ERASE_LINE "%.*s", MAX(width - 3, 0), line);
    free(line);
}
