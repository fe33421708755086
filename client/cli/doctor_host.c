/* doctor's look at this host: files, ports, and other programs' monitors. */
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <netdb.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "client/cli/doctor.h"
#include "conf/burp_conf.h"
#include "conf/state_dir.h"

enum { PROC_FILE_MAX = 16384 };

/* `wanted` is as for access(2), and `type` is S_IFREG or S_IFDIR. */
static bool is_usable(const char *path, int wanted, mode_t type, problem_t *problem)
{
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IFMT) != type)
        return FAIL(problem, "%s is not a %s. Correct the path", path,
                    type == S_IFDIR ? "directory" : "file");
    if (access(path, wanted) == 0)
        return true;
    bool refused = errno == EACCES || errno == EROFS;
    file_explain(problem, wanted & W_OK ? "write to" : wanted & X_OK ? "run" : "read", path);
    return FAIL(problem, "%s. %s", problem->text,
                refused ? "Give that user access to it and to its directory, with chown or chmod"
                        : "Correct the path");
}

static bool is_public(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IROTH);
}

bool doctor_check_file(doctor_t *doctor, const char *check, const char *path, bool secret)
{
    problem_t problem;
    if (!is_usable(path, R_OK, S_IFREG, &problem))
        return doctor_say(doctor, VERDICT_PROBLEM, check, "%s", problem.text);
    if (secret && is_public(path))
        return doctor_say(doctor, VERDICT_WARNING, check,
                          "%s holds a secret, and its mode lets all users read it. Use chmod o-r",
                          path);
    return doctor_say(doctor, VERDICT_OK, check, "%s", path);
}

static bool check_certificate(doctor_t *doctor, bytes_t conf, const char *name)
{
    char *path = burp_setting(conf, name);
    bool good = true;
    /* A child would enrol with the server, and leave new files here. */
    if (*path && access(path, F_OK) != 0 && errno == ENOENT)
        good = doctor_say(doctor, VERDICT_PROBLEM, name,
                          "%s does not exist. Correct it in bconfcli's file, or have burp make it "
                          "with: burp -c %s -a l",
                          path, doctor->settings->burp.bconfcli);
    else if (*path)
        good = doctor_check_file(doctor, name, path, strcmp(name, "ssl_key") == 0);
    free(path);
    return good;
}

static bool check_bconfcli(doctor_t *doctor, const char *path)
{
    static const char *const certificates[] = {"ssl_cert_ca", "ssl_cert", "ssl_key"};
    problem_t problem;
    size_t size;
    char *text = is_usable(path, R_OK, S_IFREG, &problem)
                     ? file_read(path, BURP_CONF_MAX, &size, &problem)
                     : NULL;
    if (!text)
        return doctor_say(doctor, VERDICT_PROBLEM, "bconfcli", "%s", problem.text);
    char *mode = burp_setting((bytes_t){text, size}, "mode");
    bool good = strcmp(mode, "server") != 0;
    if (good) {
        doctor_check_file(doctor, "bconfcli", path, true);
        for (size_t i = 0; i < COUNT_OF(certificates); i++)
            good &= check_certificate(doctor, (bytes_t){text, size}, certificates[i]);
    } else {
        doctor_say(doctor, VERDICT_PROBLEM, "bconfcli",
                   "%s is a burp server's configuration, and a client's is needed. Set bconfcli "
                   "to a file with mode = client, such as /etc/burp/burp.conf",
                   path);
    }
    free(mode);
    sodium_memzero(text, size);
    free(text);
    return good;
}

bool doctor_check_burp_files(doctor_t *doctor)
{
    const char *burpbin = doctor->settings->burp.burpbin;
    problem_t problem;
    bool runs = is_usable(burpbin, X_OK, S_IFREG, &problem);
    doctor_say(doctor, runs ? VERDICT_OK : VERDICT_PROBLEM, "burpbin", "%s",
               runs ? burpbin : problem.text);
    return check_bconfcli(doctor, doctor->settings->burp.bconfcli) && runs;
}

void doctor_check_state_dir(doctor_t *doctor)
{
    static const char *const names[] = {STATE_DIR_BROKER_KEY, STATE_DIR_KEYRING, STATE_DIR_ADMIN};
    const char *directory = doctor->settings->broker.state_dir;
    problem_t problem;
    if (access(directory, F_OK) != 0 && errno == ENOENT) {
        char *parent = must_copy(bytes_of(directory));
        if (access(dirname(parent), W_OK | X_OK) == 0) {
            doctor_say(doctor, VERDICT_OK, "state_dir", "the broker will make %s", directory);
        } else {
            file_explain(&problem, "make", directory);
            doctor_say(doctor, VERDICT_PROBLEM, "state_dir",
                       "%s. Make it, and give it to the service's user", problem.text);
        }
        free(parent);
        return;
    }
    bool usable = is_usable(directory, R_OK | W_OK | X_OK, S_IFDIR, &problem);
    doctor_say(doctor, usable ? VERDICT_OK : VERDICT_PROBLEM, "state_dir", "%s",
               usable ? directory : problem.text);
    for (size_t i = 0; usable && i < COUNT_OF(names); i++) {
        char *path = must_format("%s/%s", directory, names[i]);
        if (access(path, F_OK) == 0)
            doctor_check_file(doctor, "state_dir", path, strcmp(names[i], STATE_DIR_KEYRING) != 0);
        free(path);
    }
}

/* Binds for a moment to each address of `host`, which is loopback if NULL. Returns 0 if one could
 * be had and none is in use, and otherwise errno. */
static int try_port(const char *host, const char *port)
{
    struct addrinfo *addresses;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0)
        return EADDRNOTAVAIL;
    int error = EADDRNOTAVAIL;
    for (const struct addrinfo *at = addresses; at && error != EADDRINUSE; at = at->ai_next) {
        int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
            continue;
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        if (bind(fd, at->ai_addr, at->ai_addrlen) == 0)
            error = 0;
        else if (error || errno == EADDRINUSE)
            error = errno;
        close(fd);
    }
    freeaddrinfo(addresses);
    return error;
}

bool doctor_listen_is_taken(const settings_t *settings)
{
    bool taken = false;
    for (bytes_t rest = bytes_of(settings->broker.listen); rest.size && !taken;) {
        char *address = must_copy(bytes_after(bytes_take_item(&rest), strlen("tcp://")));
        char *port = must(strrchr(address, ':'));
        *port++ = '\0';
        char *host = address + (*address == '[');
        host[strcspn(host, "]")] = '\0';
        taken = try_port(strcmp(host, "*") == 0 ? "0.0.0.0" : host, port) == EADDRINUSE;
        free(address);
    }
    return taken;
}

int doctor_free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    bool found = bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                 getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0;
    close(fd);
    return found ? ntohs(address.sin_port) : 0;
}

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

void doctor_check_gateway_port(doctor_t *doctor)
{
    const settings_t *settings = doctor->settings;
    char port[24];
    snprintf(port, sizeof port, "%" PRId64, settings->global.port);
    int error = try_port(*settings->global.bind ? settings->global.bind : NULL, port);
    if (!error)
        doctor_say(doctor, VERDICT_OK, "port", "the gateway's port %s is free", port);
    else if (error != EADDRINUSE)
        doctor_say(doctor, VERDICT_PROBLEM, "port",
                   "the gateway cannot listen on port %s: %s. Change bind or port", port,
                   strerror(error));
    else if (*settings->gateway.credentials && is_running(doctor, "burpmq-gateway"))
        doctor_say(doctor, VERDICT_OK, "port", "a gateway is running, and port %s is in use", port);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "port",
                   "the gateway's port %s is in use. Stop %s, or change port", port,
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
