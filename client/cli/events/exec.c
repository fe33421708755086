#include "client/cli/events/exec.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/process.h"
#include "base/runtime/text.h"
#include "client/cli/events/row.h"

#define STOP_GRACE SECONDS(5)

enum { VALUE_MAX = 4096 }; /* a variable over the kernel's limit would fail for ever */

/* A fixed list, or a worker could set BURPMQ_CREDS. */
static const struct {
    const char *member, *name;
} variables[] = {
    {"id", "ID"},         {"time", "TIME"},         {"server", "SERVER"},
    {"client", "CLIENT"}, {"type", "TYPE"},         {"backup", "BACKUP"},
    {"note", "NOTE"},     {"files", "FILES"},       {"timestamp", "TIMESTAMP"},
    {"bytes", "BYTES"},   {"received", "RECEIVED"}, {"seconds", "SECONDS"},
    {"state", "STATE"},   {"warnings", "WARNINGS"}, {"severity", "SEVERITY"},
    {"since", "SINCE"},   {"previous", "PREVIOUS"},
};

static sigset_t held_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

void exec_hold_signals(void)
{
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the command could not be waited for */
    sigset_t signals = held_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

void exec_release_signals(void)
{
    sigset_t signals = held_signals();
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

/* Printable, so that a newline can't start a mail's next header, nor an escape reach a terminal. */
static char *make_variable(const char *name, const json_t *member)
{
    bytes_t value = member ? member->value : bytes_of("");
    char *printable = text_printable((bytes_t){value.data, MIN(value.size, (size_t)VALUE_MAX)});
    char *variable = must_format("BURPMQ_%s=%s", name, printable);
    free(printable);
    return variable;
}

/* A file, since a pipe would hold this process up if the command didn't read it. */
static int make_input(const json_t *event)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    row_write_json(out, event);
    fclose(out);
    int input = file_in_memory((bytes_t){must(text), size});
    free(text);
    return input;
}

static pid_t start(const char *command, const json_t *event, problem_t *problem)
{
    int input = make_input(event);
    if (input < 0) {
        problem_set(problem, "cannot make its input: %m");
        return -1;
    }
    char *settings[COUNT_OF(variables) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        settings[i] = make_variable(variables[i].name, json_get(event, variables[i].member));
    process_plan_t plan = {.argv = (const char *[]){"/bin/sh", "-c", command, NULL},
                           .fds = {input, STDOUT_FILENO, STDERR_FILENO},
                           .fd_count = 3,
                           .variables = settings,
                           .dies_of_sigpipe = true};
    pid_t pid = process_start(&plan, problem);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        free(settings[i]);
    close(input);
    return pid;
}

/* False if it had to be killed. A signal that came meanwhile is left pending. */
static bool await(pid_t pid, nanos_t until, int *status)
{
    sigset_t signals = held_signals();
    bool has_ended;
    for (nanos_t left;
         !(has_ended = process_reap(pid, status)) && (left = until - clock_now()) > 0;) {
        struct timespec limit = to_timespec(left);
        int number = sigtimedwait(&signals, NULL, &limit);
        if (number == SIGTERM || number == SIGINT) {
            sigdelset(&signals, number);
            raise(number);
            until = MIN(until, clock_now() + STOP_GRACE);
        }
    }
    return has_ended || process_await(pid, 0, status);
}

bool exec_run(const char *command, const json_t *event, nanos_t limit, problem_t *problem)
{
    pid_t pid = start(command, event, problem);
    int status;
    if (pid < 0)
        return FAIL(problem, "was not run (%s)", problem->text);
    if (!await(pid, clock_now() + limit, &status))
        return FAIL(problem, "was killed after %g s (--timeout)", to_seconds(limit));
    if (WIFSIGNALED(status))
        return FAIL(problem, "died of signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || FAIL(problem, "exited with %d", WEXITSTATUS(status));
}
