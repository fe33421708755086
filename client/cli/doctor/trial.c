#include "client/cli/doctor/trial.h"

#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/process.h"
#include "conf/state_dir.h"

#define TRIAL_TIMEOUT SECONDS(5) /* for a broker to check a file, or to stop */

enum { LOG_MAX = 65536 };

struct trial {
    pid_t pid; /* 0 unless it is running */
    int status;
    int log;
    char *directory, *credentials; /* or NULL */
};

static trial_t *trial_new(void)
{
    trial_t *trial = NEW(trial_t);
    trial->log = file_in_memory(bytes_of(""));
    return trial;
}

/* `settings` is a descriptor, which the broker gets as its number 3, or -1. */
static bool start(trial_t *trial, const char *path, const char *flag, int settings,
                  problem_t *problem)
{
    unsetenv("NOTIFY_SOCKET"); /* it is not the service that systemd waits for */
    char *program = process_sibling("burpmq-broker");
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    process_plan_t plan = {
        .argv = (const char *[]){program, "-c", path, flag, NULL},
        .fds = {null, null, trial->log, settings},
        .fd_count = settings < 0 ? 3 : 4,
    };
    pid_t pid = process_start(&plan, problem);
    trial->pid = MAX(pid, 0);
    close(null);
    free(program);
    return pid > 0 || FAIL(problem, "%s. Install it beside burpmq", problem->text);
}

bool trial_has_ended(trial_t *trial)
{
    if (trial->pid && process_reap(trial->pid, &trial->status))
        trial->pid = 0;
    return !trial->pid;
}

/* Forces it if need be. */
static void await_end(trial_t *trial)
{
    if (trial->pid)
        process_await(trial->pid, TRIAL_TIMEOUT, &trial->status);
    trial->pid = 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

void trial_destroy(trial_t **trial_p)
{
    trial_t *trial = *trial_p;
    if (!trial)
        return;
    if (trial->pid)
        kill(trial->pid, SIGTERM);
    await_end(trial);
    if (trial->directory)
        nftw(trial->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    close(trial->log);
    free(trial->credentials);
    free(trial->directory);
    free(trial);
    *trial_p = NULL;
}

void trial_report(doctor_t *doctor, const trial_t *trial, const char *check, bool failed)
{
    char *log = must(calloc(1, LOG_MAX)), *rest = log;
    const char *error = NULL;
    bool has_log = pread(trial->log, log, LOG_MAX - 1, 0) > 0;
    for (const char *line; has_log && (line = strsep(&rest, "\n"));) {
        bytes_t text = bytes_of(strstr(line, ": ")); /* after the time and the program */
        if (bytes_skip(&text, ": warning: "))
            doctor_say(doctor, VERDICT_WARNING, check, "%s", text.data);
        else if (!error && bytes_skip(&text, ": error: "))
            error = text.data;
    }
    if (failed)
        doctor_say(doctor, VERDICT_PROBLEM, check, "%s",
                   error ? error : "burpmq-broker failed without a reason. Run it by hand");
    free(log);
}

void trial_check_file(doctor_t *doctor, const char *path)
{
    size_t before = doctor->checks;
    problem_t problem;
    trial_t *trial = trial_new();
    if (start(trial, path, "--check", -1, &problem)) {
        await_end(trial);
        trial_report(doctor, trial, "settings", trial->status != 0);
    } else { /* a host with only a worker or a gateway needs no broker */
        doctor_say(doctor, VERDICT_WARNING, "settings", "not checked: %s", problem.text);
    }
    if (doctor->checks == before)
        doctor_say(doctor, VERDICT_OK, "settings", "burpmq-broker accepts them");
    trial_destroy(&trial);
}

static bool make_directory(trial_t *trial, problem_t *problem)
{
    const char *place = getenv("TMPDIR"); /* it may be root's own */
    char *path = must_format("%s/burpmq-doctor-XXXXXX",
                             place && access(place, W_OK | X_OK) == 0 ? place : "/tmp");
    if (!mkdtemp(path)) {
        file_explain(problem, "make", path);
        free(path);
        return false;
    }
    trial->directory = path;
    trial->credentials = must_format("%s/" STATE_DIR_ADMIN, path);
    return true;
}

/* One on loopback, or 0. */
static int free_port(void)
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

/* Makes the trial's keys in `directory`, and returns a descriptor for its settings, or -1. */
static int prepare(const settings_t *real, const char *directory, problem_t *problem)
{
    settings_t *settings = settings_copy(real);
    settings->wants_gateway = false;
    settings->global.drain_timeout = TRIAL_TIMEOUT / 2;
    snprintf(settings->broker.state_dir, sizeof(setting_text_t), "%s", directory);
    *settings->worker.data_dir = '\0'; /* the default is in state_dir, and so is temporary too */
    snprintf(settings->broker.listen, sizeof(setting_text_t), "tcp://127.0.0.1:%d", free_port());
    char *text = settings_format(settings);
    state_dir_t *state = state_dir_open(settings, true, problem);
    int fd = state ? file_in_memory(bytes_of(text)) : -1;
    if (state && fd < 0)
        problem_set(problem, "cannot copy the settings: %m");
    state_dir_close(&state);
    free(text);
    settings_destroy(&settings);
    return fd;
}

trial_t *trial_serve(const settings_t *real, problem_t *problem)
{
    trial_t *trial = trial_new();
    int settings = make_directory(trial, problem) ? prepare(real, trial->directory, problem) : -1;
    if (settings < 0 || !start(trial, "/proc/self/fd/3", NULL, settings, problem))
        trial_destroy(&trial);
    if (settings >= 0)
        close(settings);
    return trial;
}

const char *trial_credentials(const trial_t *trial)
{
    return trial->credentials;
}
