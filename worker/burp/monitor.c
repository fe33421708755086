#include "worker/burp/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/process.h"
#include "conf/burp_conf.h"
#include "worker/burp/advice.h"
#include "worker/burp/framing.h"
#include "worker/burp/shim.h"

#define OLDEST_BURP "2.2.12" /* before it, the monitor read past the end of a query */
#define PREAMBLE "j:pretty-print-off\nj:response-markers-on"

enum { READ_SIZE = 256 * 1024 };

typedef struct {
    int fd;
    watch_t *watch;
    framing_t framing;
} stream_t;

struct monitor {
    loop_t *loop;
    const settings_t *settings;
    int shim;
    monitor_handler_fn *handler;
    void *arg;

    enum { TELLING_VERSION, WARMING, IDLE, ASKED, KILLED } state;
    pid_t pids[2]; /* of `burp -V` and of the monitor, or 0 */
    int input;
    stream_t output, errors;
    bool greeted;
    bool has_shim;
    versions_t versions;
    problem_t last_error;
};

static void close_stream(stream_t *stream)
{
    watch_destroy(&stream->watch);
    if (stream->fd >= 0)
        close(stream->fd);
    *stream = (stream_t){.fd = -1};
}

static void stop_process(monitor_t *monitor)
{
    for (size_t i = 0; i < COUNT_OF(monitor->pids); i++)
        if (monitor->pids[i] > 0)
            process_kill(monitor->pids[i]);
    close_stream(&monitor->output);
    close_stream(&monitor->errors);
    if (monitor->input >= 0)
        close(monitor->input);
    monitor->input = -1;
}

static void notify(monitor_t *monitor, monitor_event_t event, nanos_t now)
{
    monitor->handler(monitor->arg, event, (bytes_t){0}, now);
}

static bool is_routine(bytes_t remark)
{
    static const char *const routine[] = {
        "Connecting to ",
        "auth ok",
        "nocsr ok",
        "SSL is using cipher",
        "extra_comms_begin ok",
        "in monitor",
        "Exiting main loop",
        "{\"warning\":\"Pretty print off",
    };
    for (size_t i = 0; i < COUNT_OF(routine); i++)
        if (bytes_start_with(remark, routine[i]))
            return true;
    return remark.size == 0;
}

/* Returns false, with last_error set, for a version that gives wrong answers. */
static bool note_version(monitor_t *monitor, char version[static 32], bytes_t text,
                         const char *whose)
{
    snprintf(version, 32, "%.*s", BYTES_ARGS(text));
    version[strspn(version, "0123456789.")] = '\0';
    return !*version || strverscmp(version, OLDEST_BURP) >= 0 ||
           FAIL(&monitor->last_error,
                "the burp %s is version %s, which gives wrong answers. Upgrade it to " OLDEST_BURP
                " or later",
                whose, version);
}

static void note_cname(monitor_t *monitor, bytes_t name)
{
    snprintf(monitor->versions.cname, sizeof monitor->versions.cname, "%.*s", BYTES_ARGS(name));
}

static void on_remark(monitor_t *monitor, bytes_t remark, nanos_t now)
{
    bool usable = true;
    if (bytes_are(remark, SHIM_ANNOUNCEMENT)) {
        monitor->has_shim = true;
    } else if (bytes_skip(&remark, "burp-")) { /* from -V, or from -v where that meant the same */
        usable = note_version(monitor, monitor->versions.client, remark, "client");
    } else if (bytes_skip(&remark, "Server version: ")) {
        usable = note_version(monitor, monitor->versions.server, remark, "server");
        if (usable && !monitor->greeted) {
            monitor->greeted = true;
            notify(monitor, MONITOR_GREETED, now);
        }
    } else if (bytes_skip(&remark, "cname from cert: ") ||
               bytes_skip(&remark, "cname from hostname: ") ||
               bytes_skip(&remark, "cname mangled to: ")) {
        note_cname(monitor, remark);
    } else if (!is_routine(remark)) {
        const char *earlier =
            strlen(monitor->last_error.text) < 400 ? monitor->last_error.text : "";
        problem_set(&monitor->last_error, "%s%s%.*s", earlier, *earlier ? "; " : "",
                    BYTES_ARGS(remark));
        /* burp says this before it tries a server_failover, whose backups are not this server's. */
        usable = !bytes_start_with(remark, ADVICE_FAILING_OVER);
    }
    if (!usable)
        notify(monitor, MONITOR_FAILED, now);
}

static void on_errors(void *arg, nanos_t now)
{
    monitor_t *monitor = arg;
    char buffer[4096];
    ssize_t size = read(monitor->errors.fd, buffer, sizeof buffer);
    bytes_t input = {buffer, size > 0 ? (size_t)size : 0}, part;
    for (framing_event_t event; monitor->state != KILLED &&
                                (event = framing_next(&monitor->errors.framing, &input, &part));)
        if (event == FRAMING_REMARK)
            on_remark(monitor, part, now);
    if (size == 0)
        close_stream(&monitor->errors);
}

static void on_framed(monitor_t *monitor, framing_event_t event, bytes_t part, nanos_t now)
{
    if (event == FRAMING_REMARK) {
        on_remark(monitor, part, now);
    } else if (monitor->state == IDLE) {
        problem_set(&monitor->last_error, "burp answered a query that was not asked");
        notify(monitor, MONITOR_FAILED, now);
    } else if (event == FRAMING_END && monitor->state != TELLING_VERSION) {
        monitor_event_t outcome = monitor->state == WARMING ? MONITOR_READY : MONITOR_ENDED;
        monitor->state = IDLE;
        monitor->last_error.text[0] = '\0';
        if (outcome == MONITOR_READY)
            on_errors(monitor, now); /* the shim's announcement may not have been read yet */
        if (monitor->state == IDLE)
            notify(monitor, outcome, now);
    } else if (monitor->state == ASKED) {
        monitor->handler(monitor->arg, event == FRAMING_BEGIN ? MONITOR_BEGAN : MONITOR_BODY, part,
                         now);
    }
}

static bool run_monitor(monitor_t *monitor);

static void on_output(void *arg, nanos_t now)
{
    static char buffer[READ_SIZE];
    monitor_t *monitor = arg;
    /* `burp -V` closes its output a moment before it can be reaped. */
    if (monitor->pids[0] && monitor->pids[1] && process_reap(monitor->pids[0], NULL))
        monitor->pids[0] = 0;
    ssize_t size = read(monitor->output.fd, buffer, sizeof buffer);
    if (size < 0 && errno == EAGAIN)
        return;
    /* At the end, a newline brings out an unfinished remark. */
    bytes_t input = size > 0 ? (bytes_t){buffer, (size_t)size} : bytes_of("\n"), part;
    for (framing_event_t event; monitor->state != KILLED &&
                                (event = framing_next(&monitor->output.framing, &input, &part));)
        on_framed(monitor, event, part, now);
    if (size > 0 || monitor->state == KILLED)
        return;
    on_errors(monitor, now);
    if (monitor->state != KILLED && (monitor->state != TELLING_VERSION || !run_monitor(monitor)))
        notify(monitor, MONITOR_FAILED, now);
}

static void open_stream(monitor_t *monitor, stream_t *stream, int fd, loop_event_fn *ready)
{
    stream->fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    stream->watch = loop_watch_input(monitor->loop, fd, ready, monitor);
}

static pid_t run(monitor_t *monitor, const char *const *argv, int shim)
{
    int pipes[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    pid_t pid = -1;
    if (pipe2(pipes[0], O_CLOEXEC) || pipe2(pipes[1], O_CLOEXEC) || pipe2(pipes[2], O_CLOEXEC)) {
        problem_set(&monitor->last_error, "cannot make pipes for burp: %m");
    } else {
        process_plan_t plan = {
            .argv = argv,
            .preload = shim >= 0 ? "/proc/self/fd/3" : NULL,
            .fds = {pipes[0][0], pipes[1][1], pipes[2][1], shim},
            .fd_count = shim >= 0 ? 4 : 3,
        };
        pid = process_start(&plan, &monitor->last_error);
    }
    for (int n = 0; n < 3; n++) {
        close(pipes[n][n > 0]); /* the monitor's end */
        if (pid < 0)
            close(pipes[n][n == 0]);
    }
    if (pid < 0)
        return 0;
    monitor->input = pipes[0][1];
    fcntl(monitor->input, F_SETFL, O_NONBLOCK);
    fcntl(pipes[1][0], F_SETPIPE_SZ, READ_SIZE);
    open_stream(monitor, &monitor->output, pipes[1][0], on_output);
    open_stream(monitor, &monitor->errors, pipes[2][0], on_errors);
    return pid;
}

/* The pipe is empty and holds more than any query, so the write is whole unless burp has gone. */
static void write_line(monitor_t *monitor, bytes_t line)
{
    struct iovec parts[] = {{(char *)line.data, line.size}, {"\n", 1}};
    ssize_t size = writev(monitor->input, parts, COUNT_OF(parts));
    if (size != (ssize_t)line.size + 1 && !(size < 0 && errno == EPIPE))
        process_kill(monitor->pids[1]);
}

static bool run_monitor(monitor_t *monitor)
{
    stop_process(monitor);
    monitor->last_error.text[0] = '\0';
    /* burp says its name only where its configuration doesn't. */
    char *cname = burp_conf_get(monitor->settings->burp.bconfcli, "cname", &(problem_t){0});
    note_cname(monitor, bytes_of(cname));
    free(cname);
    /* Where burp.conf has stdout = 0, only -v shows the greeting, errors and a failover. */
    const char *argv[] = {monitor->settings->burp.burpbin,
                          "-c",
                          monitor->settings->burp.bconfcli,
                          "-a",
                          "m",
                          "-v",
                          NULL};
    monitor->pids[1] = run(monitor, argv, monitor->shim);
    if (!monitor->pids[1])
        return false;
    monitor->state = WARMING;
    write_line(monitor, bytes_of(PREAMBLE));
    return true;
}

monitor_t *monitor_start(loop_t *loop, const settings_t *settings, int shim,
                         monitor_handler_fn *handler, void *arg, problem_t *problem)
{
    monitor_t *monitor = NEW(monitor_t);
    *monitor = (monitor_t){loop,        settings,        shim,           handler, arg,
                           .input = -1, .output.fd = -1, .errors.fd = -1};
    monitor->pids[0] = run(monitor, (const char *[]){settings->burp.burpbin, "-V", NULL}, -1);
    if (monitor->pids[0])
        return monitor;
    problem_set(problem, "%s. Check burpbin", monitor->last_error.text);
    free(monitor);
    return NULL;
}

void monitor_ask(monitor_t *monitor, bytes_t query)
{
    monitor->state = ASKED;
    write_line(monitor, query);
}

void monitor_kill(monitor_t *monitor)
{
    stop_process(monitor);
    monitor->state = KILLED;
}

bool monitor_reap(monitor_t **monitor)
{
    pid_t *pids = (*monitor)->pids;
    for (size_t i = 0; i < COUNT_OF((*monitor)->pids); i++)
        if (pids[i] && process_reap(pids[i], NULL))
            pids[i] = 0;
    if (pids[0] || pids[1])
        return false;
    monitor_abandon(monitor);
    return true;
}

void monitor_abandon(monitor_t **monitor)
{
    if (*monitor)
        monitor_kill(*monitor);
    free(*monitor);
    *monitor = NULL;
}

const char *monitor_last_error(const monitor_t *monitor)
{
    return monitor->last_error.text;
}

const versions_t *monitor_versions(const monitor_t *monitor)
{
    return &monitor->versions;
}

bool monitor_has_shim(const monitor_t *monitor)
{
    return monitor->has_shim;
}
