#include "client/cli/doctor/rivals.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/tcp_sockets.h"

enum { PROC_FILE_MAX = 16384 };

typedef struct {
    int pid, parent;
    char name[16];
    bool is_monitor; /* it is `burp -a m` on bconfcli */
} task_t;

static char *read_proc(const char *directory, const char *name, size_t *size)
{
    char *path = must_format("%s/%s", directory, name);
    char *text = file_read(path, PROC_FILE_MAX, size, &(problem_t){0});
    free(path);
    return text;
}

static task_t read_task(const char *directory, const char *bconfcli)
{
    task_t task = {0};
    size_t size;
    char *stat = read_proc(directory, "stat", &size); /* PID (NAME) STATE PARENT ... */
    char *first = stat ? strchr(stat, '(') : NULL, *last = first ? strrchr(first, ')') : NULL;
    if (last && strlen(last) > strlen(") S ")) {
        task.pid = (int)strtol(stat, NULL, 10);
        task.parent = (int)strtol(last + strlen(") S "), NULL, 10);
        snprintf(task.name, sizeof task.name, "%.*s", (int)(last - first - 1), first + 1);
    }
    char *words = read_proc(directory, "cmdline", &size);
    task.is_monitor = words && memmem(words, size, "\0-a\0m", strlen(" -a m")) &&
                      memmem(words, size, bconfcli, strlen(bconfcli) + 1);
    free(words);
    free(stat);
    return task;
}

/* The processes that this user can see, and then one whose pid is 0. */
static task_t *list_tasks(const char *bconfcli)
{
    glob_t found = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
    task_t *tasks = must(calloc(found.gl_pathc + 1, sizeof *tasks)), *end = tasks;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        *end = read_task(found.gl_pathv[i], bconfcli);
        end += end->pid != 0;
    }
    globfree(&found);
    return tasks;
}

static bool is_running(const doctor_t *doctor, const char *name)
{
    task_t *tasks = list_tasks(doctor->settings->burp.bconfcli);
    bool found = false;
    for (const task_t *task = tasks; task->pid; task++)
        found |= strcmp(task->name, name) == 0;
    free(tasks);
    return found;
}

/* Listens for a moment. Returns 0 or errno. */
static int try_port(const char *host, int64_t port)
{
    tcp_sockets_t listeners;
    int error = tcp_sockets_listen(&listeners, host, port);
    tcp_sockets_close(&listeners);
    return error;
}

bool doctor_listen_is_taken(const settings_t *settings)
{
    address_t address;
    for (bytes_t rest = bytes_of(settings->broker.listen); rest.size;)
        if (value_address(bytes_take_item(&rest), &address, &(problem_t){0}) &&
            try_port(address.host, address.port) == EADDRINUSE)
            return true;
    return false;
}

void doctor_check_gateway_port(doctor_t *doctor)
{
    const settings_t *settings = doctor->settings;
    int64_t port = settings->global.port;
    int error = try_port(settings->global.bind, port);
    if (!error)
        doctor_say(doctor, VERDICT_OK, "port", "the gateway's port %" PRId64 " is free", port);
    else if (error == EACCES) /* the unit may have been given what this process lacks */
        doctor_say(doctor, VERDICT_WARNING, "port",
                   "the gateway needs CAP_NET_BIND_SERVICE for port %" PRId64
                   ". Give its unit that, or change port",
                   port);
    else if (error != EADDRINUSE)
        doctor_say(doctor, VERDICT_PROBLEM, "port",
                   "the gateway cannot listen on port %" PRId64 ": %s. Change bind or port", port,
                   strerror(error));
    else if (*settings->gateway.credentials && is_running(doctor, "burpmq-gateway"))
        doctor_say(doctor, VERDICT_OK, "port", "a gateway is running on port %" PRId64, port);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "port",
                   "the gateway's port %" PRId64 " is in use. Stop %s, or change port", port,
                   is_running(doctor, "bui-monitor") ? "bui-monitor, which is still running"
                                                     : "the program that holds it");
}

bool doctor_check_monitors(doctor_t *doctor)
{
    task_t *tasks = list_tasks(doctor->settings->burp.bconfcli);
    bool has_worker = false;
    for (const task_t *parent = tasks; parent->pid; parent++) {
        size_t count = 0;
        for (const task_t *task = tasks; task->pid && !parent->is_monitor; task++)
            count += task->is_monitor && task->parent == parent->pid;
        if (count && strcmp(parent->name, "burpmq-worker") == 0)
            has_worker = true;
        else if (count)
            doctor_say(doctor, VERDICT_WARNING, "slots",
                       "%s (process %d) holds %zu of burp's status slots. Stop it, or have "
                       "max_status_children in burp-server.conf at %" PRId64 " or more",
                       parent->name, parent->pid, count,
                       (int64_t)count + doctor->settings->global.pool);
    }
    free(tasks);
    return has_worker;
}
