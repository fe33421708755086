#include "broker/ward.h"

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
    nanos_t pause;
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

static bool write_settings(const ward_t *ward)
{
    settings_t *settings = NEW(settings_t);
    *settings = *ward->daemon->settings;
    snprintf(settings->worker.credentials, sizeof(setting_text_t), CREDENTIALS_PATH);
    bool done = fill(ward->settings, settings_format(settings));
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
    if (!fill(ward->credentials, credentials) || !write_settings(ward)) {
        problem_set(problem, "cannot prepare %s: %m", program);
        ward_destroy(&ward);
    }
    return ward;
}

void ward_destroy(ward_t **ward)
{
    if (!*ward)
        return;
    if ((*ward)->pid) {
        process_kill((*ward)->pid);
        waitpid((*ward)->pid, NULL, 0);
    }
    close((*ward)->settings);
    close((*ward)->credentials);
    free(*ward);
    *ward = NULL;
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

static void start(ward_t *ward, nanos_t now)
{
    char *path = process_sibling(ward->program);
    const char *argv[] = {path, "-c", SETTINGS_PATH, ward->daemon->verbose ? "-v" : NULL, NULL};
    process_plan_t plan = {
        .argv = argv,
        .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ward->settings, ward->credentials},
        .fd_count = 5,
    };
    problem_t problem;
    ward->starts_at = now;
    ward->pid = process_start(&plan, &problem);
    if (ward->pid < 0)
        back_off(ward, problem.text, now);
    free(path);
}

void ward_tick(ward_t *ward, nanos_t now)
{
    problem_t how;
    if (ward->pid && process_reap(ward->pid, &how)) {
        problem_set(&how, "%s %s", ward->program, how.text);
        back_off(ward, how.text, now);
    }
    if (!ward->pid && !ward->stopping && now >= ward->starts_at)
        start(ward, now);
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
