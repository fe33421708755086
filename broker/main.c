/* burpmq-broker: starts the broker and its supervised, and winds them down in order. */
#include <signal.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "broker/broker.h"
#include "broker/supervisor.h"

/* A request may cross the notice that the broker is leaving. */
#define CROSSING_TIME MILLISECONDS(50)

enum { WORKER, GATEWAY, SUPERVISED };

typedef struct {
    daemon_t daemon;
    loop_t *loop;
    broker_t *broker;
    supervisor_t *supervised[SUPERVISED]; /* each may be NULL */
    nanos_t stopping_since;               /* NEVER while it serves */
    nanos_t left_at;                      /* NEVER until the gateway has finished */
    bool announced;
    bool failed;
} program_t;

static const char *const programs[SUPERVISED] = {"burpmq-worker", "burpmq-gateway"};

static bool is_wanted(size_t supervisor, const settings_t *settings)
{
    return supervisor == WORKER ? settings->global.pool > 0 : settings->wants_gateway;
}

/* The gateway's callers need the broker, and the broker's need the worker. */
static bool wind_down(program_t *program, nanos_t now)
{
    if (program->left_at == NEVER) {
        if (!supervisor_stop(program->supervised[GATEWAY]))
            return false;
        program->left_at = now;
        broker_leave(program->broker);
    }
    return now >= program->left_at + CROSSING_TIME && broker_is_idle(program->broker) &&
           supervisor_stop(program->supervised[WORKER]);
}

/* Not before its supervised serve, so that a port that is taken fails `systemctl start`. */
static void announce(program_t *program)
{
    for (size_t i = 0; i < SUPERVISED; i++)
        if (program->supervised[i] && !supervisor_is_ready(program->supervised[i]))
            return;
    program->announced = true;
    daemon_ready(&program->daemon);
}

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    broker_tick(program->broker, now);
    for (size_t i = 0; i < SUPERVISED; i++) {
        if (program->supervised[i] && !supervisor_tick(program->supervised[i], now)) {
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
    for (size_t i = 0; i < SUPERVISED; i++)
        if (is_wanted(i, settings) != (program->supervised[i] != NULL))
            return FAIL(problem, "the file now %s %s, which needs a restart",
                        program->supervised[i] ? "does without" : "asks for", programs[i]);
    return !program->supervised[GATEWAY] ||
           supervisor_check(program->supervised[GATEWAY], settings, problem);
}

static void reload(program_t *program)
{
    if (daemon_reload(&program->daemon, check_reload, program))
        for (size_t i = 0; i < SUPERVISED; i++)
            if (program->supervised[i])
                supervisor_reload(program->supervised[i]);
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

/* Without a broker, a supervisor gets credentials that open nothing, and is good only for checking.
 */
static bool make_supervised(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    for (size_t i = 0; i < SUPERVISED; i++) {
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
        program->supervised[i] =
            supervisor_new(programs[i], i == GATEWAY, &program->daemon,
                           must(credentials_format(&own, grant.name)), problem);
        credentials_wipe(&own);
        if (!program->supervised[i])
            return false;
    }
    return true;
}

static bool check(program_t *program, problem_t *problem)
{
    return make_supervised(program, problem) &&
           check_reload(program, program->daemon.settings, problem);
}

static bool serve(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    program->loop = loop_new();
    program->broker = broker_new(program->loop, settings, problem);
    if (!program->broker || !make_supervised(program, problem))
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
    bool well = (program.daemon.only_checks ? check : serve)(&program, &problem);
    for (size_t i = 0; i < SUPERVISED; i++)
        supervisor_destroy(&program.supervised[i]);
    broker_destroy(&program.broker);
    loop_destroy(&program.loop);
    return daemon_finish(&program.daemon, well ? NULL : &problem);
}
