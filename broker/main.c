/* burpmq-broker: starts the broker, its worker and its gateway, and stops them in order. */
#include <signal.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "broker/broker.h"
#include "broker/supervisor.h"

/* How long to wait for requests that clients sent before they saw the broker's `leave`. */
#define CROSSING_TIME MILLISECONDS(50)

enum { WORKER, GATEWAY, SUPERVISORS };

typedef struct {
    daemon_t daemon;
    loop_t *loop;
    broker_t *broker;
    supervisor_t *supervisors[SUPERVISORS]; /* each may be NULL */
    nanos_t stopping_since;                 /* NEVER while it serves */
    nanos_t left_at;                        /* NEVER until the gateway has finished */
    bool announced;
    bool failed;
} program_t;

static const char *const programs[SUPERVISORS] = {"burpmq-worker", "burpmq-gateway"};

static bool is_wanted(size_t which, const settings_t *settings)
{
    return which == WORKER ? settings->global.pool > 0 : settings->wants_gateway;
}

/* Stops the gateway, then the broker's own work, then the worker, since each needs the next to
 * finish its requests. Returns whether all three have finished. */
static bool wind_down(program_t *program, nanos_t now)
{
    if (program->left_at == NEVER) {
        if (!supervisor_stop(program->supervisors[GATEWAY]))
            return false;
        program->left_at = now;
        broker_leave(program->broker, now);
    }
    return now >= program->left_at + CROSSING_TIME && broker_is_idle(program->broker) &&
           supervisor_stop(program->supervisors[WORKER]);
}

/* Reports readiness only once the worker and the gateway serve, so that `systemctl start` fails if
 * the gateway's port is taken. */
static void announce(program_t *program)
{
    for (size_t i = 0; i < SUPERVISORS; i++)
        if (program->supervisors[i] && !supervisor_is_ready(program->supervisors[i]))
            return;
    program->announced = true;
    daemon_ready(&program->daemon);
}

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    broker_tick(program->broker, now);
    for (size_t i = 0; i < SUPERVISORS; i++) {
        if (program->supervisors[i] && !supervisor_tick(program->supervisors[i], now)) {
            program->failed = true;
            program->stopping_since = MIN(program->stopping_since, now);
        }
    }
    if (program->stopping_since == NEVER) {
        if (!program->announced)
            announce(program);
        return !broker_is_idle(program->broker);
    }

    if (wind_down(program, now)) {
        loop_stop(program->loop);
    } else if (now >= program->stopping_since + program->daemon.settings->global.drain_timeout) {
        log_warning("drain_timeout has passed: stopping with work unfinished");
        loop_stop(program->loop);
    }
    return true;
}

static bool check_reload(void *arg, const settings_t *settings, problem_t *problem)
{
    program_t *program = arg;
    for (size_t i = 0; i < SUPERVISORS; i++)
        if (is_wanted(i, settings) != (program->supervisors[i] != NULL))
            return FAIL(problem, "the file now %s %s, which needs a restart",
                        program->supervisors[i] ? "does without" : "asks for", programs[i]);
    if (program->supervisors[GATEWAY] &&
        !supervisor_check(program->supervisors[GATEWAY], settings, problem))
        return false;
    return !program->supervisors[WORKER] || settings_check_burp_files(settings, problem);
}

static void reload(program_t *program)
{
    if (daemon_reload(&program->daemon, check_reload, program))
        for (size_t i = 0; i < SUPERVISORS; i++)
            if (program->supervisors[i])
                supervisor_reload(program->supervisors[i]);
}

static void on_signal(void *arg, int number, nanos_t now)
{
    program_t *program = arg;
    if (number == SIGHUP) {
        reload(program);
    } else if (program->stopping_since == NEVER) {
        log_info("finishing the requests in hand, then stopping");
        program->stopping_since = now;
        on_tick(program, now);
    } else {
        loop_stop(program->loop);
    }
}

/* Under --check there is no broker, and the programs get credentials that nothing accepts. */
static bool make_supervisors(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    for (size_t i = 0; i < SUPERVISORS; i++) {
        if (!is_wanted(i, settings))
            continue;
        credentials_t own;
        credentials_generate(
            &own,
            bytes_of(program->broker ? broker_endpoint(program->broker) : settings->broker.listen),
            program->broker ? broker_public_key(program->broker) : &(curve_key_t){0});
        grant_t grant = i == WORKER ? (grant_t){"(local)", ROLE_WORKER, own.own.public_key,
                                                (char *)settings->worker.server}
                                    : (grant_t){"(gateway)", ROLE_CLIENT, own.own.public_key, ""};
        if (program->broker)
            broker_admit(program->broker, &grant, clock_now());
        program->supervisors[i] =
            supervisor_new(programs[i], i == GATEWAY, &program->daemon,
                           must(credentials_format(&own, grant.name)), problem);
        credentials_wipe(&own);
        if (!program->supervisors[i])
            return false;
    }
    return true;
}

static bool check(program_t *program, problem_t *problem)
{
    return make_supervisors(program, problem) &&
           check_reload(program, program->daemon.settings, problem);
}

static bool serve(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    program->loop = loop_new();
    program->broker = broker_new(program->loop, settings, problem);
    if (!program->broker || !make_supervisors(program, problem))
        return false;
    log_info("listening on %s, with keys in %s", settings->broker.listen,
             settings->broker.state_dir);
    loop_run(program->loop, on_tick, on_signal, program);
    return !program->failed ||
           FAIL(problem, "stopping, since what %s asks for cannot start", program->daemon.path);
}

int main(int argc, char **argv)
{
    program_t program = {.stopping_since = NEVER, .left_at = NEVER};
    program.daemon = daemon_start(
        "burpmq-broker",
        "Passes requests from burpmq's clients to its workers. It runs a worker of its own\n"
        "where pool is above 0, and a gateway where the file sets a port or a password.",
        argc, argv);
    problem_t problem;
    bool succeeded = (program.daemon.only_checks ? check : serve)(&program, &problem);
    for (size_t i = 0; i < SUPERVISORS; i++)
        supervisor_destroy(&program.supervisors[i]);
    broker_destroy(&program.broker);
    loop_destroy(&program.loop);
    return daemon_finish(&program.daemon, succeeded ? NULL : &problem);
}
