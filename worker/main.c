/* burpmq-worker: joins the service to its brokers, and finishes what it holds before it stops. */
#include <czmq.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "conf/daemon.h"
#include "worker/uplink.h"

typedef struct {
    daemon_t daemon;
    worker_t worker;
    uplink_t *uplinks[BROKERS_MAX + 1]; /* ends with NULL */
    nanos_t left_at;                    /* NEVER while it serves */
} program_t;

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    service_tick(program->worker.service, now);
    bool engaged = false;
    for (uplink_t **uplink = program->uplinks; *uplink; uplink++) {
        uplink_tick(*uplink, now);
        engaged |= uplink_is_engaged(*uplink);
    }
    if (program->left_at == NEVER)
        return !service_is_idle(program->worker.service);
    if (!engaged || now >= program->left_at + program->daemon.settings->global.drain_timeout)
        loop_stop(program->worker.loop);
    return true;
}

static bool check_settings(void *arg, const settings_t *settings, problem_t *problem)
{
    program_t *program = arg;
    return settings->global.pool > 0 ||
           FAIL(problem, "%s: a worker needs a pool above 0", program->daemon.path);
}

static void on_signal(void *arg, int number, nanos_t now)
{
    program_t *program = arg;
    if (number == SIGHUP) {
        daemon_reload(&program->daemon, check_settings, program);
        return;
    }
    if (program->left_at != NEVER) {
        loop_stop(program->worker.loop);
        return;
    }
    log_info("finishing the requests in hand, then stopping");
    program->left_at = now;
    for (uplink_t **uplink = program->uplinks; *uplink; uplink++)
        uplink_leave(*uplink);
}

static bool check_setup(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    if (!check_settings(program, settings, problem))
        return false;
    if (!*settings->worker.credentials)
        return FAIL(problem,
                    "%s: a worker on its own needs credentials in [Worker]. Make them on the "
                    "broker's host with: burpmq key add NAME --role worker --out FILE",
                    program->daemon.path);
    return credentials_load(&program->worker.credentials, settings->worker.credentials, problem);
}

static void serve(program_t *program)
{
    worker_t *worker = &program->worker;
    worker->loop = loop_new();
    worker->context = must(zmq_ctx_new());
    worker->service = service_new(worker->loop, program->daemon.settings, clock_now());
    worker->server = program->daemon.settings->worker.server;
    worker->instance = (uint64_t)zclock_time() * 1000 + (uint64_t)getpid() % 1000;
    for (size_t i = 0; i < worker->credentials.broker_count; i++)
        program->uplinks[i] = uplink_new(worker, i);

    daemon_ready(&program->daemon);
    loop_run(worker->loop, on_tick, on_signal, program);

    for (size_t i = 0; i < worker->credentials.broker_count; i++)
        uplink_destroy(&program->uplinks[i]);
    service_destroy(&worker->service);
    zmq_ctx_term(worker->context);
    loop_destroy(&worker->loop);
}

int main(int argc, char **argv)
{
    program_t program = {.left_at = NEVER};
    program.daemon = daemon_start("burpmq-worker",
                                  "Answers the requests of burpmq's brokers from a pool of\n"
                                  "`burp -a m` children.",
                                  argc, argv);
    problem_t problem;
    bool usable = check_setup(&program, &problem);
    if (usable && !program.daemon.only_checks)
        serve(&program);
    credentials_wipe(&program.worker.credentials);
    return daemon_finish(&program.daemon, usable ? NULL : &problem);
}
