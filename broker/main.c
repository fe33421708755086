/* burpmq-broker: starts the broker and its wards, and winds them down in order. */
#include <signal.h>
#include <stdlib.h>

#include "base/log.h"
#include "broker/broker.h"
#include "broker/ward.h"

/* A request may cross the notice that the broker is leaving. */
#define CROSSING_TIME MILLISECONDS(50)

typedef struct {
    daemon_t daemon;
    loop_t *loop;
    broker_t *broker;
    ward_t *worker;
    nanos_t left_at; /* NEVER while it serves */
} program_t;

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    broker_tick(program->broker, now);
    if (program->worker)
        ward_tick(program->worker, now);
    if (program->left_at == NEVER)
        return !broker_is_idle(program->broker);

    bool drained = now >= program->left_at + CROSSING_TIME && broker_is_idle(program->broker);
    if (drained && ward_stop(program->worker)) {
        loop_stop(program->loop);
    } else if (now >= program->left_at + program->daemon.settings->global.drain_timeout) {
        log_warning("drain_timeout has passed: stopping with work unfinished");
        loop_stop(program->loop);
    }
    return true;
}

static void on_signal(void *arg, int number, nanos_t now)
{
    program_t *program = arg;
    if (number == SIGHUP)
        return;
    if (program->left_at != NEVER) {
        loop_stop(program->loop);
        return;
    }
    log_info("finishing the requests in hand, then stopping");
    program->left_at = now;
    broker_leave(program->broker);
}

static bool start(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    program->broker = broker_new(program->loop, settings, problem);
    if (!program->broker)
        return false;
    log_info("listening on %s, with keys in %s", settings->broker.listen,
             settings->broker.state_dir);
    if (settings->global.pool == 0)
        return true;
    char *credentials = broker_admit_local(program->broker, "(local)", ROLE_WORKER,
                                           settings->worker.server, clock_now());
    program->worker = ward_new("burpmq-worker", &program->daemon, credentials, problem);
    return program->worker != NULL;
}

int main(int argc, char **argv)
{
    program_t program = {.left_at = NEVER};
    program.daemon = daemon_start("burpmq-broker",
                                  "Passes requests from burpmq's clients to its workers, and runs\n"
                                  "a worker of its own where pool is above 0.",
                                  argc, argv);
    program.loop = loop_new();
    problem_t problem;
    bool started = start(&program, &problem);
    if (started)
        loop_run(program.loop, on_tick, on_signal, &program);
    else
        log_error("%s", problem.text);

    ward_destroy(&program.worker);
    broker_destroy(&program.broker);
    loop_destroy(&program.loop);
    settings_destroy(&program.daemon.settings);
    return started ? EXIT_SUCCESS : EXIT_BAD_SETUP;
}
