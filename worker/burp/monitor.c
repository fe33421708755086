#include "worker/burp/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/process.h"
#include "conf/burp_conf.h"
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

struct child {
    loop_t *loop;
    const settings_t *settings;
    int shim;
    child_handler_fn *handler;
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

static void stop_process(child_t *child)
{
    for (size_t i = 0; i < COUNT_OF(child->pids); i++)
        if (child->pids[i] > 0)
            process_kill(child->pids[i]);
    close_stream(&child->output);
    close_stream(&child->errors);
    if (child->input >= 0)
        close(child->input);
    child->input = -1;
}

static void tell(child_t *child, child_event_t event, nanos_t now)
{
    child->handler(child->arg, event, (bytes_t){0}, now);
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

/* Returns false, with the last_error set, for a version that gives wrong answers. */
static bool note_version(child_t *child, char version[static 32], bytes_t text, const char *whose)
{
    snprintf(version, 32, "%.*s", BYTES_ARGS(text));
    version[strspn(version, "0123456789.")] = '\0';
    return !*version || strverscmp(version, OLDEST_BURP) >= 0 ||
           FAIL(&child->last_error,
                "the burp %s is version %s, which gives wrong answers. Upgrade it to " OLDEST_BURP
                " or later",
                whose, version);
}

static void note_cname(child_t *child, bytes_t name)
{
    snprintf(child->versions.cname, sizeof child->versions.cname, "%.*s", BYTES_ARGS(name));
}

static void on_remark(child_t *child, bytes_t remark, nanos_t now)
{
    bool usable = true;
    if (bytes_are(remark, SHIM_ANNOUNCEMENT)) {
        child->has_shim = true;
    } else if (bytes_skip(&remark, "burp-")) { /* from -V, or from -v where that meant the same */
        usable = note_version(child, child->versions.client, remark, "client");
    } else if (bytes_skip(&remark, "Server version: ")) {
        usable = note_version(child, child->versions.server, remark, "server");
        if (usable && !child->greeted) {
            child->greeted = true;
            tell(child, CHILD_GREETED, now);
        }
    } else if (bytes_skip(&remark, "cname from cert: ") ||
               bytes_skip(&remark, "cname from hostname: ") ||
               bytes_skip(&remark, "cname mangled to: ")) {
        note_cname(child, remark);
    } else if (!is_routine(remark)) {
        const char *earlier = strlen(child->last_error.text) < 400 ? child->last_error.text : "";
        problem_set(&child->last_error, "%s%s%.*s", earlier, *earlier ? "; " : "",
                    BYTES_ARGS(remark));
    }
    if (!usable)
        tell(child, CHILD_FAILED, now);
}

static void on_errors(void *arg, nanos_t now)
{
    child_t *child = arg;
    char buffer[4096];
    ssize_t size = read(child->errors.fd, buffer, sizeof buffer);
    bytes_t input = {buffer, size > 0 ? (size_t)size : 0}, part;
    for (framing_event_t event;
         child->state != KILLED && (event = framing_next(&child->errors.framing, &input, &part));)
        if (event == FRAMING_REMARK)
            on_remark(child, part, now);
    if (size == 0)
        close_stream(&child->errors);
}

static void on_framed(child_t *child, framing_event_t event, bytes_t part, nanos_t now)
{
    if (event == FRAMING_REMARK) {
        on_remark(child, part, now);
    } else if (child->state == IDLE) {
        problem_set(&child->last_error, "burp answered a query that was not asked");
        tell(child, CHILD_FAILED, now);
    } else if (event == FRAMING_END && child->state != TELLING_VERSION) {
        child_event_t outcome = child->state == WARMING ? CHILD_READY : CHILD_ENDED;
        child->state = IDLE;
        child->last_error.text[0] = '\0';
        if (outcome == CHILD_READY)
            on_errors(child, now); /* the shim's word may not have been read yet */
        if (child->state == IDLE)
            tell(child, outcome, now);
    } else if (child->state == ASKED) {
        child->handler(child->arg, event == FRAMING_BEGIN ? CHILD_BEGAN : CHILD_BODY, part, now);
    }
}

static bool run_monitor(child_t *child);

static void on_output(void *arg, nanos_t now)
{
    static char buffer[READ_SIZE];
    child_t *child = arg;
    /* `burp -V` closes its output a moment before it can be reaped. */
    if (child->pids[0] && child->pids[1] && process_reap(child->pids[0], NULL))
        child->pids[0] = 0;
    ssize_t size = read(child->output.fd, buffer, sizeof buffer);
    if (size < 0 && errno == EAGAIN)
        return;
    /* At the end, a newline brings out an unfinished remark. */
    bytes_t input = size > 0 ? (bytes_t){buffer, (size_t)size} : bytes_of("\n"), part;
    for (framing_event_t event;
         child->state != KILLED && (event = framing_next(&child->output.framing, &input, &part));)
        on_framed(child, event, part, now);
    if (size > 0 || child->state == KILLED)
        return;
    on_errors(child, now);
    if (child->state != KILLED && (child->state != TELLING_VERSION || !run_monitor(child)))
        tell(child, CHILD_FAILED, now);
}

static void open_stream(child_t *child, stream_t *stream, int fd, loop_event_fn *ready)
{
    stream->fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    stream->watch = loop_watch_input(child->loop, fd, ready, child);
}

static pid_t run(child_t *child, const char *const *argv, int shim)
{
    int pipes[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    pid_t pid = -1;
    if (pipe2(pipes[0], O_CLOEXEC) || pipe2(pipes[1], O_CLOEXEC) || pipe2(pipes[2], O_CLOEXEC)) {
        problem_set(&child->last_error, "cannot make pipes for burp: %m");
    } else {
        process_plan_t plan = {
            .argv = argv,
            .preload = shim >= 0 ? "/proc/self/fd/3" : NULL,
            .fds = {pipes[0][0], pipes[1][1], pipes[2][1], shim},
            .fd_count = shim >= 0 ? 4 : 3,
        };
        pid = process_start(&plan, &child->last_error);
    }
    for (int n = 0; n < 3; n++) {
        close(pipes[n][n > 0]); /* the child's end */
        if (pid < 0)
            close(pipes[n][n == 0]);
    }
    if (pid < 0)
        return 0;
    child->input = pipes[0][1];
    fcntl(child->input, F_SETFL, O_NONBLOCK);
    fcntl(pipes[1][0], F_SETPIPE_SZ, READ_SIZE);
    open_stream(child, &child->output, pipes[1][0], on_output);
    open_stream(child, &child->errors, pipes[2][0], on_errors);
    return pid;
}

/* The pipe is empty and holds more than any query, so the write is whole unless burp has gone. */
static void write_line(child_t *child, bytes_t line)
{
    struct iovec parts[] = {{(char *)line.data, line.size}, {"\n", 1}};
    ssize_t size = writev(child->input, parts, COUNT_OF(parts));
    if (size != (ssize_t)line.size + 1 && !(size < 0 && errno == EPIPE))
        process_kill(child->pids[1]);
}

static bool run_monitor(child_t *child)
{
    stop_process(child);
    child->last_error.text[0] = '\0';
    /* burp says its name only where its configuration doesn't. */
    char *cname = burp_conf_get(child->settings->burp.bconfcli, "cname", &(problem_t){0});
    note_cname(child, bytes_of(cname));
    free(cname);
    /* -v keeps the greeting and the errors coming where burp.conf has stdout = 0. */
    const char *argv[] = {
        child->settings->burp.burpbin, "-c", child->settings->burp.bconfcli, "-a", "m", "-v", NULL};
    child->pids[1] = run(child, argv, child->shim);
    if (!child->pids[1])
        return false;
    child->state = WARMING;
    write_line(child, bytes_of(PREAMBLE));
    return true;
}

child_t *child_start(loop_t *loop, const settings_t *settings, int shim, child_handler_fn *handler,
                     void *arg, problem_t *problem)
{
    child_t *child = NEW(child_t);
    *child = (child_t){loop,        settings,        shim,           handler, arg,
                       .input = -1, .output.fd = -1, .errors.fd = -1};
    child->pids[0] = run(child, (const char *[]){settings->burp.burpbin, "-V", NULL}, -1);
    if (child->pids[0])
        return child;
    problem_set(problem, "%s. Check burpbin", child->last_error.text);
    free(child);
    return NULL;
}

void child_ask(child_t *child, bytes_t query)
{
    child->state = ASKED;
    write_line(child, query);
}

void child_kill(child_t *child)
{
    stop_process(child);
    child->state = KILLED;
}

bool child_reap(child_t **child)
{
    pid_t *pids = (*child)->pids;
    for (size_t i = 0; i < COUNT_OF((*child)->pids); i++)
        if (pids[i] && process_reap(pids[i], NULL))
            pids[i] = 0;
    if (pids[0] || pids[1])
        return false;
    child_abandon(child);
    return true;
}

void child_abandon(child_t **child)
{
    if (*child)
        child_kill(*child);
    free(*child);
    *child = NULL;
}

const char *child_last_error(const child_t *child)
{
    return child->last_error.text;
}

const versions_t *child_versions(const child_t *child)
{
    return &child->versions;
}

bool child_has_shim(const child_t *child)
{
    return child->has_shim;
}
