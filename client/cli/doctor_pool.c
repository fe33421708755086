/* doctor's look at burp. It knows nothing of children: it reads what a broker says of them, and
 * where none is running it starts one on a throwaway copy of the settings. */
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "client/cli/doctor.h"
#include "conf/state_dir.h"

#define REQUEST_PATIENCE SECONDS(5)
#define PROGRAM_PATIENCE SECONDS(5) /* for a broker to check a file, or to stop */

enum { GLANCE_MS = 50, LOG_MAX = 65536 };

/* A burpmq-broker of doctor's own. */
typedef struct {
    pid_t pid; /* or 0 once it has ended */
    int status;
    int log;
} trial_t;

/* `settings` is a descriptor, which the broker gets as its number 3, or -1. */
static bool trial_start(trial_t *trial, const char *path, const char *flag, int settings,
                        problem_t *problem)
{
    unsetenv("NOTIFY_SOCKET"); /* it is not the service that systemd waits for */
    char *program = process_sibling("burpmq-broker");
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    *trial = (trial_t){.log = file_in_memory(bytes_of(""))};
    process_plan_t plan = {
        .argv = (const char *[]){program, "-c", path, flag, NULL},
        .fds = {null, null, trial->log, settings},
        .fd_count = settings < 0 ? 3 : 4,
    };
    pid_t pid = process_start(&plan, problem);
    trial->pid = MAX(pid, 0);
    close(null);
    free(program);
    if (pid < 0)
        close(trial->log);
    return pid > 0 || FAIL(problem, "%s. Install it beside burpmq", problem->text);
}

static bool trial_has_ended(trial_t *trial)
{
    if (trial->pid && process_reap(trial->pid, &trial->status))
        trial->pid = 0;
    return !trial->pid;
}

/* Waits for its end, and forces that if need be. */
static void trial_wait(trial_t *trial)
{
    for (nanos_t until = clock_now() + PROGRAM_PATIENCE; !trial_has_ended(trial); usleep(2000)) {
        if (clock_now() >= until) {
            process_kill(trial->pid);
            waitpid(trial->pid, &trial->status, 0);
            trial->pid = 0;
        }
    }
}

/* Says each warning that it logged, and if it failed, its first error. */
static void trial_report(doctor_t *doctor, const trial_t *trial, const char *check)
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
    if (trial->status != 0)
        doctor_say(doctor, VERDICT_PROBLEM, check, "%s",
                   error ? error : "burpmq-broker failed without a reason. Run it by hand");
    free(log);
}

void doctor_check_settings(doctor_t *doctor, const char *path)
{
    trial_t trial;
    problem_t problem;
    if (!trial_start(&trial, path, "--check", -1, &problem)) {
        /* A host with only a worker or a gateway needs no broker. */
        doctor_say(doctor, VERDICT_WARNING, "settings", "not checked: %s", problem.text);
        return;
    }
    trial_wait(&trial);
    size_t before = doctor->checks;
    trial_report(doctor, &trial, "settings");
    if (doctor->checks == before)
        doctor_say(doctor, VERDICT_OK, "settings", "burpmq-broker accepts them");
    close(trial.log);
}

/* As answers_wait, for one request, but a signal ends the wait. */
static bool await(answer_t *answer, burpmq_t *mq, uint64_t id)
{
    must(id ? mq : NULL); /* 0 means no memory */
    burpmq_reply_t *reply;
    while (!(reply = burpmq_receive(mq, GLANCE_MS)))
        if (doctor_signal)
            burpmq_cancel(mq, id);
    answer_clear(answer);
    answer_take(answer, reply);
    return answer->json != NULL;
}

static burpmq_t *open_handle(const char *credentials, problem_t *problem)
{
    burpmq_t *mq = burpmq_open(credentials, problem->text);
    if (mq)
        burpmq_set_timeout(mq, to_seconds(REQUEST_PATIENCE));
    return mq;
}

burpmq_t *doctor_reach(const char *credentials, failure_t *failure)
{
    burpmq_t *mq = open_handle(credentials, &failure->problem);
    answer_t census = {0};
    if (mq && !await(&census, mq, burpmq_submit_servers(mq, NULL))) {
        *failure = census.failure;
        burpmq_close(&mq);
    }
    answer_clear(&census);
    return mq;
}

static const json_t *server_named(const answer_t *census, const char *name)
{
    JSON_FOREACH(server, json_get(census->json, "servers"))
        if (strcmp(json_text(server, "name"), name) == 0)
            return server;
    return NULL;
}

/* Whether waiting would show no more. Children that start together can be refused in any order,
 * so the first failure need not tell how many burp admits. */
static bool has_settled(const json_t *server)
{
    int64_t ready = json_integer(server, "children_ready");
    bool refused =
        *json_text(server, "problem") && (!ready || json_integer(server, "children_failed") > 1);
    return json_integer(server, "workers") && !json_integer(server, "children_warming") &&
           (ready >= json_integer(server, "children_wanted") || refused);
}

static void check_children(doctor_t *doctor, const json_t *server, const char *name)
{
    int64_t ready = json_integer(server, "children_ready");
    int64_t wanted = json_integer(server, "children_wanted");
    if (!json_integer(server, "workers"))
        doctor_say(doctor, VERDICT_PROBLEM, "children",
                   "no worker serves %s. Start one, or read its log", name);
    else if (ready >= wanted)
        doctor_say(doctor, VERDICT_OK, "children", "%s: %" PRId64 " of %" PRId64 " ready", name,
                   ready, wanted);
    else if (*json_text(server, "problem"))
        doctor_say(doctor, VERDICT_PROBLEM, "children", "%s: %s", name,
                   json_text(server, "problem"));
    else
        doctor_say(doctor, ready ? VERDICT_WARNING : VERDICT_PROBLEM, "children",
                   "%s: still warming, with %" PRId64 " of %" PRId64 " ready. A large burp "
                   "server can take minutes: raise --timeout",
                   name, ready, wanted);
}

static void check_shim(doctor_t *doctor, const json_t *server)
{
    if (json_integer(server, "children_stalling"))
        doctor_say(doctor, VERDICT_WARNING, "shim",
                   "it has not taken effect, so each query stalls for about 44 ms. Set burpbin to "
                   "a burp that is not setuid, static, or behind a wrapper that drops LD_PRELOAD");
    else
        doctor_say(doctor, VERDICT_OK, "shim", "it has taken effect");
}

static void check_answers(doctor_t *doctor, burpmq_t *mq)
{
    answer_t answer = {0};
    if (await(&answer, mq, burpmq_submit_versions(mq, NULL)))
        doctor_say(doctor, VERDICT_OK, "version", "burp client %s, server %s",
                   json_text(answer.json, "client"), json_text(answer.json, "server"));
    else
        doctor_say(doctor, VERDICT_PROBLEM, "version", "%s", answer.failure.problem.text);

    bool answered = await(&answer, mq, burpmq_submit_query(mq, "c:", NULL));
    size_t count = 0;
    JSON_FOREACH(client, json_get(answer.json, "clients"))
        count++;
    const char *own = json_text(answer_client(&answer), "name");
    /* One that has backups may really be the server's only client. */
    bool backs_up = json_first(json_get(answer_client(&answer), "backups")) != NULL;
    if (!answered)
        doctor_say(doctor, VERDICT_PROBLEM, "clients", "%s", answer.failure.problem.text);
    else if (count > 1)
        doctor_say(doctor, VERDICT_OK, "clients", "the monitor sees %zu", count);
    else
        doctor_say(doctor, backs_up ? VERDICT_WARNING : VERDICT_PROBLEM, "clients",
                   "the monitor sees only itself. If burp has other clients, add restore_client = "
                   "%s to burp-server.conf (or super_client, its newer name), and reload burp",
                   count ? own : "CNAME");
    answer_clear(&answer);
}

/* `trial` is NULL for a broker that was running. */
static void check_server(doctor_t *doctor, burpmq_t *mq, const char *name, trial_t *trial)
{
    answer_t census = {0};
    const json_t *server;
    for (;; usleep(GLANCE_MS * 1000)) {
        await(&census, mq, burpmq_submit_servers(mq, NULL));
        server = server_named(&census, name);
        if (trial && trial_has_ended(trial)) {
            trial->status = EXIT_FAILURE;
            trial_report(doctor, trial, "children");
            answer_clear(&census);
            return;
        }
        if (has_settled(server) || (!trial && !json_integer(server, "workers")) || doctor_signal ||
            clock_now() >= doctor->deadline)
            break;
    }
    if (census.json)
        check_children(doctor, server, name);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "children", "%s", census.failure.problem.text);
    if (json_integer(server, "children_ready") && burpmq_set_server(mq, name) == 0) {
        check_shim(doctor, server);
        check_answers(doctor, mq);
    }
    answer_clear(&census);
}

void doctor_ask_pool(doctor_t *doctor, burpmq_t *mq, const char *server)
{
    answer_t census = {0};
    if (!server)
        await(&census, mq, burpmq_submit_servers(mq, NULL));
    const json_t *servers = json_get(census.json, "servers");
    JSON_FOREACH(each, servers)
        check_server(doctor, mq, json_text(each, "name"), NULL);
    if (!json_first(servers))
        check_server(doctor, mq, server ? server : doctor->settings->worker.server, NULL);
    answer_clear(&census);
}

/* Makes the trial's keys in `directory`, and returns a descriptor for its settings, or -1. */
static int prepare(const settings_t *real, const char *directory, problem_t *problem)
{
    settings_t *settings = NEW(settings_t);
    *settings = *real;
    settings->wants_gateway = false;
    settings->global.drain_timeout = PROGRAM_PATIENCE / 2;
    snprintf(settings->broker.state_dir, sizeof(setting_text_t), "%s", directory);
    snprintf(settings->broker.listen, sizeof(setting_text_t), "tcp://127.0.0.1:%d",
             doctor_free_port());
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

static bool try_in(doctor_t *doctor, const char *directory, problem_t *problem)
{
    int settings = prepare(doctor->settings, directory, problem);
    if (settings < 0)
        return false;
    char *admin = must_format("%s/" STATE_DIR_ADMIN, directory);
    burpmq_t *mq = open_handle(admin, problem);
    trial_t trial;
    bool started = mq && trial_start(&trial, "/proc/self/fd/3", NULL, settings, problem);
    if (started)
        check_server(doctor, mq, doctor->settings->worker.server, &trial);
    burpmq_close(&mq);
    if (started) {
        if (trial.pid)
            kill(trial.pid, SIGTERM);
        trial_wait(&trial);
        close(trial.log);
    }
    close(settings);
    free(admin);
    return started;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

void doctor_try_pool(doctor_t *doctor)
{
    const char *place = getenv("TMPDIR"); /* it may be root's own */
    char *directory = must_format("%s/burpmq-doctor-XXXXXX",
                                  place && access(place, W_OK | X_OK) == 0 ? place : "/tmp");
    problem_t problem;
    bool made = mkdtemp(directory) != NULL;
    if (!made)
        file_explain(&problem, "make", directory);
    if (!made || !try_in(doctor, directory, &problem))
        doctor_say(doctor, VERDICT_PROBLEM, "children", "not tried: %s", problem.text);
    if (made)
        nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(directory);
}
