#include "worker/restore/burp_run.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/process.h"
#include "conf/burp_conf.h"
#include "conf/restore_command.h"
#include "worker/burp/shim.h"
#include "worker/common/printout.h"

enum { LINE_MOST = 64 << 10, LIST_PATH_MAX = 0xffff, EXIT_WITH_WARNINGS = 2 };

#define CHECK_PERIOD MILLISECONDS(100)
#define EXIT_TIME SECONDS(5)

/* After a kill, burp's server takes this long to give up its lock on the backup. */
#define UNLOCK_TIME MILLISECONDS(400)

/* What burp gets, by descriptor. The files are in memory, so the password is in no argument. */
enum { NO_INPUT, OUTPUT, ERRORS, SHIM, CONF, LIST, FD_COUNT };

typedef struct {
    const burp_run_t *run;
    pid_t pid;
    int output;
    blob_t *unread;
    const restore_refusal_t *refusal;
    problem_t cause; /* burp's first error, or else its last message */
    bool has_error;
} running_t;

static void write_escaped(FILE *out, const char *text, const char *specials)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr(specials, *text) ? "\\" : "", *text);
}

/* bconfcli may be a real client's, with scripts that are meant for its own restores. */
static bool has_scripts(const char *bconfcli)
{
    static const char *const names[] = {"restore_script", "restore_script_pre",
                                        "restore_script_post"};
    bool has_any = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *script = burp_conf_get(bconfcli, names[i], &(problem_t){0});
        has_any |= script && *script;
        free(script);
    }
    return has_any;
}

static void write_conf(FILE *out, const burp_run_t *run, const char *bconfcli,
                       bool replaces_scripts)
{
    fputs(". ", out);
    write_escaped(out, bconfcli, "\\*?[");
    fprintf(out,
            "\nstdout = 1\nsyslog = 0\nprogress_counter = %d\nserver_can_restore = 0\n"
            "network_timeout = %.0f\n",
            !run->directory /* for its counts */, MAX(to_seconds(run->silence), 1));
    if (replaces_scripts)
        fputs("restore_script = /bin/true\n", out);
    if (run->has_list)
        fprintf(out, "restore_list = /proc/self/fd/%d\n", LIST);
    if (*run->password) {
        fputs("encryption_password = '", out);
        write_escaped(out, run->password, "\\'");
        fputs("'\n", out);
    }
}

static int make_conf(const burp_run_t *run, const char *bconfcli, bool replaces_scripts)
{
    printout_t conf;
    write_conf(printout_open(&conf), run, bconfcli, replaces_scripts);
    char *text = printout_take(&conf);
    int fd = file_in_memory(bytes_of(text));
    sodium_memzero(text, conf.size);
    free(text);
    return fd;
}

static int make_list(const burp_run_t *run)
{
    printout_t list;
    printout_open(&list);
    SELECTION_FOREACH(item, run->selection)
        if (run->has_list && run->is_listed(item))
            fprintf(list.out, "f%04zX%.*s\n", MIN(strlen(item->path), (size_t)LIST_PATH_MAX),
                    LIST_PATH_MAX, item->path);
    char *text = printout_take(&list);
    int fd = file_in_memory((bytes_t){text, list.size});
    free(text);
    return fd;
}

static bool start(running_t *running, const char *bconfcli, const char *regex, problem_t *problem)
{
    const burp_run_t *run = running->run;
    char backup[16];
    snprintf(backup, sizeof backup, "%" PRIu32, run->backup);
    const char *argv[] = {run->burpbin,
                          "-c",
                          "/proc/self/fd/4",
                          "-a",
                          run->directory ? "r" : "v",
                          "-C",
                          run->burp_client,
                          "-b",
                          backup,
                          "-r",
                          regex,
                          run->directory ? "-d" : NULL,
                          run->directory,
                          NULL};
    bool replaces_scripts = has_scripts(bconfcli);
    int output[2] = {-1, -1};
    bool is_ready = pipe2(output, O_CLOEXEC) == 0;
    process_plan_t plan = {
        .argv = argv,
        .preload = replaces_scripts ? NULL : "/proc/self/fd/3", /* a script could not load it */
        .fds = {[NO_INPUT] = open("/dev/null", O_RDONLY | O_CLOEXEC),
                [OUTPUT] = output[1],
                [ERRORS] = fcntl(output[1], F_DUPFD_CLOEXEC, 0),
                [SHIM] =
                    file_in_memory((bytes_t){shim_image, (size_t)(shim_image_end - shim_image)}),
                [CONF] = make_conf(run, bconfcli, replaces_scripts),
                [LIST] = make_list(run)},
        .fd_count = FD_COUNT,
    };
    for (int i = 0; i < FD_COUNT; i++)
        is_ready &= plan.fds[i] >= 0;
    problem_set(problem, "cannot start %s: %m", run->burpbin);
    running->pid = is_ready ? process_start(&plan, problem) : -1;
    for (int i = 0; i < FD_COUNT; i++)
        close(plan.fds[i]);
    running->output = output[0];
    return running->pid > 0;
}

static void take_line(running_t *running, bytes_t line)
{
    if (!running->refusal)
        running->refusal = restore_find_refusal(line);
    bytes_t message = bytes_find(line, "] "); /* after the time and the process */
    if (message.data && !running->has_error) {
        problem_set(&running->cause, "%.*s", BYTES_ARGS(message));
        running->has_error = strcasestr(running->cause.text, "error") != NULL;
    }
    running->run->take_line(running->run->line_arg, line);
}

/* False once burp has closed its output. */
static bool read_output(running_t *running)
{
    if (poll(&(struct pollfd){running->output, POLLIN}, 1, (int)to_milliseconds(CHECK_PERIOD)) <= 0)
        return true;
    char buffer[16 << 10];
    ssize_t size = read(running->output, buffer, sizeof buffer);
    blob_t *unread = running->unread;
    blob_add(unread, size > 0 ? (bytes_t){buffer, (size_t)size} : bytes_of("\n"));
    bytes_t rest = blob_bytes(unread);
    while (bytes_hold(rest, '\n') || rest.size > LINE_MOST) {
        take_line(running, bytes_take_until(&rest, '\n'));
        bytes_skip(&rest, "\n");
    }
    memmove(unread->data, rest.data, unread->size = rest.size);
    return size > 0;
}

/* 0 if the kernel doesn't count them. */
static int64_t bytes_written(pid_t pid)
{
    char *path = must_format("/proc/%d/io", pid);
    size_t size;
    char *text = file_read(path, 4096, &size, &(problem_t){0});
    bytes_t figure = bytes_find(bytes_of(text), "wchar:");
    int64_t written = figure.data ? strtoll(figure.data, NULL, 10) : 0;
    free(text);
    free(path);
    return written;
}

static status_t watch(running_t *running, problem_t *problem)
{
    status_t status = STATUS_OK;
    for (nanos_t due = 0; status == STATUS_OK && read_output(running);) {
        if (clock_now() >= due) {
            due = clock_now() + CHECK_PERIOD;
            status =
                running->run->check(running->run->check_arg, bytes_written(running->pid), problem);
        }
    }
    int ending = 0;
    process_await(running->pid, status == STATUS_OK ? EXIT_TIME : 0, &ending);
    if (status != STATUS_OK) {
        usleep(UNLOCK_TIME / 1000);
        return status;
    }
    if (WIFEXITED(ending) &&
        (WEXITSTATUS(ending) == 0 || WEXITSTATUS(ending) == EXIT_WITH_WARNINGS))
        return STATUS_OK;
    if (running->refusal) {
        problem_set(problem, "%s", running->refusal->cause);
        return running->refusal->status;
    }
    problem_set(problem, "burp failed: %s",
                WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : running->cause.text);
    return STATUS_BURP_ERROR;
}

status_t burp_run(burp_run_t *run, problem_t *problem)
{
    char *bconfcli = realpath(run->bconfcli, NULL);
    if (!bconfcli) {
        file_explain(problem, "read", run->bconfcli);
        return STATUS_UNAVAILABLE;
    }
    char *regex = restore_regex_for_all(run->paths, run->path_count);
    run->has_list = !regex;
    regex = regex ? regex : restore_regex_below(run->selection->top);
    running_t running = {run, .unread = blob_new()};
    status_t status =
        start(&running, bconfcli, regex, problem) ? watch(&running, problem) : STATUS_UNAVAILABLE;
    close(running.output);
    blob_release(&running.unread);
    free(regex);
    free(bconfcli);
    return status;
}
