#include "broker/ward.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/process.h"

#define PAUSE_LEAST MILLISECONDS(100)
#define PAUSE_MOST SECONDS(5)
#define CHECK_PATIENCE SECONDS(5)

/* The ward's descriptors 3 to 6. */
#define SETTINGS_PATH "/proc/self/fd/3"
#define CREDENTIALS_PATH "/proc/self/fd/4"
#define CERTIFICATE_PATH "/proc/self/fd/5"
#define KEY_PATH "/proc/self/fd/6"

enum { PEM_MAX = 1024 * 1024 };

struct ward {
    const char *program;
    const daemon_t *daemon;
    int settings;
    int credentials;
    int certificate;
    int key;
    int readiness; /* an eventfd */
    pid_t pid;     /* or 0 */
    nanos_t starts_at;
    nanos_t pause;
    bool needs_certificate;
    bool ready; /* in this run. Until then it reads its files, and SIGHUP may end it */
    bool ever_ready;
    bool owed_reload;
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

static bool copy_file(int fd, const char *path)
{
    size_t size;
    problem_t ignored;
    char *text = file_read(path, PEM_MAX, &size, &ignored);
    return text && fill(fd, text);
}

static bool write_settings(int fd, const settings_t *given, bool with_copies)
{
    settings_t *settings = NEW(settings_t);
    *settings = *given;
    snprintf(settings->worker.credentials, sizeof(setting_text_t), CREDENTIALS_PATH);
    snprintf(settings->gateway.credentials, sizeof(setting_text_t), CREDENTIALS_PATH);
    if (with_copies) {
        snprintf(settings->global.sslcert, sizeof(setting_text_t), CERTIFICATE_PATH);
        snprintf(settings->global.sslkey, sizeof(setting_text_t), KEY_PATH);
    }
    if (!*settings->gateway.server)
        memcpy(settings->gateway.server, settings->worker.server, sizeof(setting_text_t));
    bool done = fill(fd, settings_format(settings));
    settings_destroy(&settings);
    return done;
}

/* Only for files that the program has accepted: a complaint must name the real file. */
static bool hand_over(const ward_t *ward)
{
    const settings_t *settings = ward->daemon->settings;
    bool copied = ward->needs_certificate && settings->global.ssl &&
                  copy_file(ward->certificate, settings->global.sslcert) &&
                  copy_file(ward->key, settings->global.sslkey);
    bool done = write_settings(ward->settings, settings, copied);
    if (!done)
        log_error("cannot hand %s its settings: %m", ward->program);
    return done;
}

ward_t *ward_new(const char *program, bool needs_certificate, const daemon_t *daemon,
                 char *credentials, problem_t *problem)
{
    ward_t *ward = NEW(ward_t);
    ward->program = program;
    ward->daemon = daemon;
    ward->needs_certificate = needs_certificate;
    ward->readiness = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    ward->certificate = file_in_memory(bytes_of(""));
    ward->key = file_in_memory(bytes_of(""));
    ward->settings = file_in_memory(bytes_of(""));
    ward->credentials = file_in_memory(bytes_of(""));
    if (!fill(ward->credentials, credentials) ||
        !write_settings(ward->settings, daemon->settings, false)) {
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
    close((*ward)->certificate);
    close((*ward)->key);
    close((*ward)->readiness);
    free(*ward);
    *ward = NULL;
}

static pid_t run(const ward_t *ward, int settings, bool only_check, problem_t *problem)
{
    char *path = process_sibling(ward->program);
    const char *argv[8] = {path, "--ward", "-c", SETTINGS_PATH}, **end = argv + 4;
    if (ward->daemon->verbose)
        *end++ = "-v";
    if (only_check) {
        *end++ = "--check";
    } else if (ward->daemon->log_path) {
        *end++ = "-l";
        *end++ = ward->daemon->log_path;
    }
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    process_plan_t plan = {.argv = argv,
                           .fds = {null, only_check ? null : ward->readiness, STDERR_FILENO,
                                   settings, ward->credentials, ward->certificate, ward->key},
                           .fd_count = 7};
    pid_t pid = process_start(&plan, problem);
    close(null);
    free(path);
    return pid;
}

bool ward_check(const ward_t *ward, const settings_t *settings, problem_t *problem)
{
    problem_set(problem, "%s does not accept the configuration", ward->program);
    int fd = file_in_memory(bytes_of(""));
    pid_t pid = write_settings(fd, settings, false) ? run(ward, fd, true, problem) : -1;
    close(fd);
    if (pid < 0)
        return false;
    int status;
    if (!process_await(pid, CHECK_PATIENCE, &status))
        return FAIL(problem, "%s takes too long to check the configuration", ward->program);
    return status == 0;
}

static void back_off(ward_t *ward, const char *reason, nanos_t now)
{
    bool ran_well = now - ward->starts_at > PAUSE_MOST;
    ward->pause = ran_well ? PAUSE_LEAST : MIN(MAX(ward->pause * 2, PAUSE_LEAST), PAUSE_MOST);
    ward->starts_at = now + ward->pause;
    ward->pid = 0;
    ward->ready = false;
    if (!ward->stopping)
        log_error("%s. Starting it again in %g s", reason, to_seconds(ward->pause));
}

static void notice_readiness(ward_t *ward)
{
    eventfd_t count;
    if (ward->ready || eventfd_read(ward->readiness, &count) != 0 || !ward->pid)
        return;
    ward->ready = true;
    if (ward->owed_reload)
        ward_reload(ward);
    else if (!ward->ever_ready)
        hand_over(ward);
    ward->ever_ready = true;
}

bool ward_tick(ward_t *ward, nanos_t now)
{
    notice_readiness(ward);
    problem_t problem;
    int status;
    if (ward->pid && process_reap(ward->pid, &status)) {
        bool hopeless =
            !ward->ever_ready && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_BAD_SETUP;
        ward->stopping |= hopeless;
        if (WIFSIGNALED(status))
            problem_set(&problem, "%s was ended by signal %d", ward->program, WTERMSIG(status));
        else
            problem_set(&problem, "%s exited with status %d", ward->program, WEXITSTATUS(status));
        back_off(ward, problem.text, now);
        return !hopeless;
    }
    if (!ward->pid && !ward->stopping && now >= ward->starts_at) {
        if (ward->owed_reload)
            ward_reload(ward);
        ward->starts_at = now;
        ward->pid = run(ward, ward->settings, false, &problem);
        if (ward->pid < 0)
            back_off(ward, problem.text, now);
    }
    return true;
}

bool ward_is_ready(const ward_t *ward)
{
    return ward->ready;
}

void ward_reload(ward_t *ward)
{
    ward->owed_reload = ward->pid && !ward->ready;
    if (!ward->owed_reload && hand_over(ward) && ward->pid)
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
