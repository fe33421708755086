/* burpmq-worker: joins the service to its brokers, and finishes what it holds before it stops. */
#include <signal.h>
#include <zmq.h>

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

/* Children go first, so that burp works while replies are sent. */
static bool work(void *arg, nanos_t now)
{
    program_t *program = arg;
    service_dispatch(program->worker.service, now);
    bool has_more = false;
    for (uplink_t **uplink = program->uplinks; *uplink; uplink++)
        has_more |= uplink_work(*uplink, now);
    return has_more;
}

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    service_tick(program->worker.service, now);
    bool connected = false;
    for (uplink_t **uplink = program->uplinks; *uplink; uplink++) {
        uplink_tick(*uplink, now);
        connected |= uplink_is_connected(*uplink);
    }
    if (program->left_at == NEVER)
        return program->worker.context.request_bytes > 0;
    if (!connected || now >= program->left_at + program->daemon.settings->global.drain_timeout)
        loop_stop(program->worker.context.loop);
    return true;
}

static bool check_pool(const program_t *program, const settings_t *settings, problem_t *problem)
{
    return settings->global.pool > 0 ||
           FAIL(problem, "%s: a worker needs a pool above 0", program->daemon.path);
}

static bool check_reload(void *program, const settings_t *settings, problem_t *problem)
{
    return check_pool(program, settings, problem) && settings_check_burp_files(settings, problem);
}

static void on_signal(void *arg, int number, nanos_t now)
{
    program_t *program = arg;
    if (number == SIGHUP) {
        daemon_reload(&program->daemon, check_reload, program);
        return;
    }
    if (program->left_at != NEVER) {
        loop_stop(program->worker.context.loop);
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
    /* A worker starts without burp's files, and says that its server is down until they appear. */
    if (!check_pool(program, settings, problem) ||
        (program->daemon.only_checks && !settings_check_burp_files(settings, problem)))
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
    loop_t *loop = loop_new();
    worker->context = (context_t){program->daemon.settings, loop, loop_timers(loop),
                                  thread_new(loop), thread_new(loop)};
    worker->zmq = must(zmq_ctx_new());
    worker->service = service_new(&worker->context, clock_now());
    worker->instance = clock_wall_microseconds();
    for (size_t i = 0; i < worker->credentials.broker_count; i++)
        program->uplinks[i] = uplink_new(worker, i);

    daemon_ready(&program->daemon);
    loop_set_work(loop, work, program);
    loop_run(loop, on_tick, on_signal, program);

    for (size_t i = 0; i < worker->credentials.broker_count; i++)
        uplink_destroy(&program->uplinks[i]);
    thread_destroy(&worker->context.thread);
    thread_destroy(&worker->context.disk);
    service_destroy(&worker->service);
    zmq_ctx_term(worker->zmq);
    loop_destroy(&loop);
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
