#include "broker/supervisor.h"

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
#define CHECK_TIMEOUT SECONDS(5)

/* The program gets its files as descriptors 3 to 6. */
#define SETTINGS_PATH "/proc/self/fd/3"
#define CREDENTIALS_PATH "/proc/self/fd/4"
#define CERTIFICATE_PATH "/proc/self/fd/5"
#define KEY_PATH "/proc/self/fd/6"

enum { PEM_MAX = 1024 * 1024 };

struct supervisor {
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
    bool ready; /* this process serves. Until then, its files must not change */
    bool ever_ready;
    bool reload_pending;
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
    settings_t *settings = settings_copy(given);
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

/* Copies the settings and the certificate into memory. Call it only once the program has accepted
 * the real certificate, so that an error about that names the real file. */
static bool update_files(const supervisor_t *supervisor)
{
    const settings_t *settings = supervisor->daemon->settings;
    bool copied = supervisor->needs_certificate && settings->global.ssl &&
                  copy_file(supervisor->certificate, settings->global.sslcert) &&
                  copy_file(supervisor->key, settings->global.sslkey);
    bool done = write_settings(supervisor->settings, settings, copied);
    if (!done)
        log_error("cannot hand %s its settings: %m", supervisor->program);
    return done;
}

supervisor_t *supervisor_new(const char *program, bool needs_certificate, const daemon_t *daemon,
                             char *credentials, problem_t *problem)
{
    supervisor_t *supervisor = NEW(supervisor_t);
    supervisor->program = program;
    supervisor->daemon = daemon;
    supervisor->needs_certificate = needs_certificate;
    supervisor->readiness = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    supervisor->certificate = file_in_memory(bytes_of(""));
    supervisor->key = file_in_memory(bytes_of(""));
    supervisor->settings = file_in_memory(bytes_of(""));
    supervisor->credentials = file_in_memory(bytes_of(""));
    if (!fill(supervisor->credentials, credentials) ||
        !write_settings(supervisor->settings, daemon->settings, false)) {
        problem_set(problem, "cannot prepare %s: %m", program);
        supervisor_destroy(&supervisor);
    }
    return supervisor;
}

void supervisor_destroy(supervisor_t **supervisor)
{
    if (!*supervisor)
        return;
    if ((*supervisor)->pid) {
        process_kill((*supervisor)->pid);
        waitpid((*supervisor)->pid, NULL, 0);
    }
    close((*supervisor)->settings);
    close((*supervisor)->credentials);
    close((*supervisor)->certificate);
    close((*supervisor)->key);
    close((*supervisor)->readiness);
    free(*supervisor);
    *supervisor = NULL;
}

static pid_t run(const supervisor_t *supervisor, int settings, bool only_check, problem_t *problem)
{
    char *path = process_sibling(supervisor->program);
    const char *argv[8] = {path, "--ward", "-c", SETTINGS_PATH}, **end = argv + 4;
    if (supervisor->daemon->verbose)
        *end++ = "-v";
    if (only_check) {
        *end++ = "--check";
    } else if (supervisor->daemon->log_path) {
        *end++ = "-l";
        *end++ = supervisor->daemon->log_path;
    }
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    process_plan_t plan = {.argv = argv,
                           .fds = {null, only_check ? null : supervisor->readiness, STDERR_FILENO,
                                   settings, supervisor->credentials, supervisor->certificate,
                                   supervisor->key},
                           .fd_count = 7};
    pid_t pid = process_start(&plan, problem);
    close(null);
    free(path);
    return pid;
}

bool supervisor_check(const supervisor_t *supervisor, const settings_t *settings,
                      problem_t *problem)
{
    problem_set(problem, "%s does not accept the configuration", supervisor->program);
    int fd = file_in_memory(bytes_of(""));
    pid_t pid = write_settings(fd, settings, false) ? run(supervisor, fd, true, problem) : -1;
    close(fd);
    if (pid < 0)
        return false;
    int status;
    if (!process_await(pid, CHECK_TIMEOUT, &status))
        return FAIL(problem, "%s takes too long to check the configuration", supervisor->program);
    return status == 0;
}

static void back_off(supervisor_t *supervisor, const char *reason, nanos_t now)
{
    bool ran_well = now - supervisor->starts_at > PAUSE_MOST;
    supervisor->pause =
        ran_well ? PAUSE_LEAST : MIN(MAX(supervisor->pause * 2, PAUSE_LEAST), PAUSE_MOST);
    supervisor->starts_at = now + supervisor->pause;
    supervisor->pid = 0;
    supervisor->ready = false;
    if (!supervisor->stopping)
        log_error("%s. Starting it again in %g s", reason, to_seconds(supervisor->pause));
}

static void notice_readiness(supervisor_t *supervisor)
{
    eventfd_t count;
    if (supervisor->ready || eventfd_read(supervisor->readiness, &count) != 0 || !supervisor->pid)
        return;
    supervisor->ready = true;
    if (supervisor->reload_pending)
        supervisor_reload(supervisor);
    else if (!supervisor->ever_ready)
        update_files(supervisor);
    supervisor->ever_ready = true;
}

bool supervisor_tick(supervisor_t *supervisor, nanos_t now)
{
    notice_readiness(supervisor);
    problem_t problem;
    int status;
    if (supervisor->pid && process_reap(supervisor->pid, &status)) {
        bool hopeless =
            !supervisor->ever_ready && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_BAD_SETUP;
        supervisor->stopping |= hopeless;
        if (WIFSIGNALED(status))
            problem_set(&problem, "%s was ended by signal %d", supervisor->program,
                        WTERMSIG(status));
        else
            problem_set(&problem, "%s exited with status %d", supervisor->program,
                        WEXITSTATUS(status));
        back_off(supervisor, problem.text, now);
        return !hopeless;
    }
    if (!supervisor->pid && !supervisor->stopping && now >= supervisor->starts_at) {
        if (supervisor->reload_pending)
            supervisor_reload(supervisor);
        supervisor->starts_at = now;
        supervisor->pid = run(supervisor, supervisor->settings, false, &problem);
        if (supervisor->pid < 0)
            back_off(supervisor, problem.text, now);
    }
    return true;
}

bool supervisor_is_ready(const supervisor_t *supervisor)
{
    return supervisor->ready;
}

void supervisor_reload(supervisor_t *supervisor)
{
    supervisor->reload_pending = supervisor->pid && !supervisor->ready;
    if (!supervisor->reload_pending && update_files(supervisor) && supervisor->pid)
        kill(supervisor->pid, SIGHUP);
}

bool supervisor_stop(supervisor_t *supervisor)
{
    if (!supervisor)
        return true;
    if (supervisor->pid && !supervisor->stopping)
        kill(supervisor->pid, SIGTERM);
    supervisor->stopping = true;
    return !supervisor->pid;
}
