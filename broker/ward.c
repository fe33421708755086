#include "broker/ward.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/process.h"

#define PAUSE_LEAST MILLISECONDS(100)
#define PAUSE_MOST SECONDS(5)
#define CHECK_PATIENCE SECONDS(2)

/* The ward's descriptors 3 and 4. */
#define SETTINGS_PATH "/proc/self/fd/3"
#define CREDENTIALS_PATH "/proc/self/fd/4"

struct ward {
    const char *program;
    const daemon_t *daemon;
    int settings;
    int credentials;
    pid_t pid; /* or 0 */
    nanos_t starts_at;
    nanos_t pause; /* 0 until it has ended once */
    bool stopping;
};

/* Takes `text`, and wipes it. */
static bool fill(int fd, char *text)
{
    bool done = file_overwrite(fd, bytes_of(text));
    sodium_memzero(text, strlen(text));
    free(text);
    return done;
}

static bool write_settings(int fd, const settings_t *given)
{
    settings_t *settings = NEW(settings_t);
    *settings = *given;
    snprintf(settings->worker.credentials, sizeof(setting_text_t), CREDENTIALS_PATH);
    snprintf(settings->gateway.credentials, sizeof(setting_text_t), CREDENTIALS_PATH);
    if (!*settings->gateway.server)
        memcpy(settings->gateway.server, settings->worker.server, sizeof(setting_text_t));
    bool done = fill(fd, settings_format(settings));
    settings_destroy(&settings);
    return done;
}

ward_t *ward_new(const char *program, const daemon_t *daemon, char *credentials, problem_t *problem)
{
    ward_t *ward = NEW(ward_t);
    ward->program = program;
    ward->daemon = daemon;
    ward->settings = file_in_memory(bytes_of(""));
    ward->credentials = file_in_memory(bytes_of(""));
    if (!fill(ward->credentials, credentials) || !write_settings(ward->settings, daemon->settings)) {
        problem_set(problem, "cannot prepare %s: %m", program);
        ward_destroy(&ward);
    }
    return ward;
}

static void put_down(pid_t pid)
{
    process_kill(pid);
    waitpid(pid, NULL, 0);
}

void ward_destroy(ward_t **ward)
{
    if (!*ward)
        return;
    if ((*ward)->pid)
        put_down((*ward)->pid);
    close((*ward)->settings);
    close((*ward)->credentials);
    free(*ward);
    *ward = NULL;
}

static pid_t run(const ward_t *ward, int settings, bool only_check, problem_t *problem)
{
    char *path = process_sibling(ward->program);
    const char *argv[8] = {path, "-c", SETTINGS_PATH}, **end = argv + 3;
    if (ward->daemon->verbose)
        *end++ = "-v";
    if (only_check) {
        *end++ = "--check";
    } else if (ward->daemon->log_path) {
        *end++ = "-l";
        *end++ = ward->daemon->log_path;
    }
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    process_plan_t plan = {.argv = argv, .fds = {null, null, STDERR_FILENO, settings, ward->credentials}, .fd_count = 5};
    pid_t pid = process_start(&plan, problem);
    close(null);
    free(path);
    return pid;
}

bool ward_check(const ward_t *ward, const settings_t *settings, problem_t *problem)
{
    problem_set(problem, "%s does not accept the configuration", ward->program);
    int fd = file_in_memory(bytes_of(""));
    pid_t pid = write_settings(fd, settings) ? run(ward, fd, true, problem) : -1;
    close(fd);
    if (pid < 0)
        return false;
    int status;
    for (nanos_t until = clock_now() + CHECK_PATIENCE; !process_reap(pid, &status); usleep(1000)) {
        if (clock_now() >= until) {
            put_down(pid);
            return FAIL(problem, "%s takes too long to check the configuration", ward->program);
        }
    }
    return status == 0;
}

static void back_off(ward_t *ward, const char *reason, nanos_t now)
{
    bool ran_well = now - ward->starts_at > PAUSE_MOST;
    ward->pause = ran_well ? PAUSE_LEAST : MIN(MAX(ward->pause * 2, PAUSE_LEAST), PAUSE_MOST);
    ward->starts_at = now + ward->pause;
    ward->pid = 0;
    if (!ward->stopping)
        log_error("%s. Starting it again in %g s", reason, to_seconds(ward->pause));
}

bool ward_tick(ward_t *ward, nanos_t now)
{
    problem_t problem;
    int status;
    if (ward->pid && process_reap(ward->pid, &status)) {
        bool hopeless = !ward->pause && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_BAD_SETUP;
        ward->stopping |= hopeless;
        if (WIFSIGNALED(status))
            problem_set(&problem, "%s was ended by signal %d", ward->program, WTERMSIG(status));
        else
            problem_set(&problem, "%s exited with status %d", ward->program, WEXITSTATUS(status));
        back_off(ward, problem.text, now);
        return !hopeless;
    }
    if (!ward->pid && !ward->stopping && now >= ward->starts_at) {
        ward->starts_at = now;
        ward->pid = run(ward, ward->settings, false, &problem);
        if (ward->pid < 0)
            back_off(ward, problem.text, now);
    }
    return true;
}

void ward_reload(ward_t *ward)
{
    if (!write_settings(ward->settings, ward->daemon->settings))
        log_error("cannot hand %s its new settings: %m", ward->program);
    else if (ward->pid)
        kill(ward->pid, SIGHUP);
}

bool ward_stop(ward_t *ward)
{
    if (!ward)
        return true;
    if (ward->pid && !ward->stopping)
        kill(ward->pid, SIGTERM);
    ward->stopping = true;
    return !ward->pid;
}
