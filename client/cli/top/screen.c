#include "client/cli/top/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The alternate screen, with no cursor, and no wrapping in case wcwidth is wrong. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define AT_ROW "\033[%zuH"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"
#define BOLD "\033[1m"
#define NORMAL "\033[m"

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

bool top_screen_exists(void)
{
    const char *type = getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && type && *type &&
           strcmp(type, "dumb") != 0 && !is_in_background();
}

static void enter(top_screen_t *screen)
{
    if (screen->is_active || is_in_background() || tcgetattr(STDIN_FILENO, &screen->saved) != 0)
        return;
    struct termios keys = screen->saved;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    fputs(ENTER, stdout);
    screen->is_active = true;
}

static void leave(top_screen_t *screen)
{
    if (!screen->is_active)
        return;
    fputs(LEAVE, stdout);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSANOW, &screen->saved);
    screen->is_active = false;
}

bool top_screen_open(top_screen_t *screen, problem_t *problem)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    static char buffer[1 << 16]; /* a frame that goes in one write does not flicker */
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    *screen = (top_screen_t){.signals = signalfd(-1, &set, SFD_CLOEXEC)};
    if (screen->signals < 0)
        return FAIL(problem, "cannot watch for signals: %m");
    sigprocmask(SIG_BLOCK, &set, NULL);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    return true;
}

void top_screen_close(top_screen_t *screen)
{
    leave(screen);
    close(screen->signals);
}

top_size_t top_screen_size(void)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_col || !size.ws_row)
        return (top_size_t){80, 24};
    return (top_size_t){size.ws_col, size.ws_row};
}

void top_screen_show(top_screen_t *screen, const char *frame)
{
    enter(screen);
    if (!screen->is_active)
        return;
    bool is_title = true;
    size_t row = 1;
    for (bytes_t rest = bytes_of(frame); rest.size; bytes_skip(&rest, "\n"), row++) {
        bytes_t line = bytes_take_until(&rest, '\n');
        /* Erasing afterwards would take the last character of a line that fills the width. */
        printf(AT_ROW "%s%s%.*s" NORMAL, row, rest.size > 1 ? ERASE_LINE : ERASE_BELOW,
               is_title ? BOLD : "", BYTES_ARGS(line));
        is_title = line.size == 0;
    }
    fflush(stdout);
}

/* Returns once the process has been continued. */
static void suspend(top_screen_t *screen)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    leave(screen);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static bool read_signal(top_screen_t *screen)
{
    struct signalfd_siginfo info;
    if (read(screen->signals, &info, sizeof info) != sizeof info)
        return false;
    if (info.ssi_signo == SIGTSTP)
        suspend(screen);
    return info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT || info.ssi_signo == SIGWINCH;
}

static bool read_keys(void)
{
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    return !bytes_hold((bytes_t){keys, (size_t)count}, 'q');
}

bool top_screen_wait(top_screen_t *screen, int fd, nanos_t limit)
{
    struct pollfd watched[] = {
        {.fd = screen->signals, .events = POLLIN},
        {.fd = screen->is_active ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = fd, .events = POLLIN},
    };
    if (poll(watched, COUNT_OF(watched), (int)to_milliseconds(limit)) <= 0)
        return true;
    if (watched[0].revents)
        return read_signal(screen);
    return !watched[1].revents || read_keys();
}
