/* burpmq-gateway: lets a Burp-UI with `backend = parallel` use burpmq unchanged. */
#include <inttypes.h>
#include <signal.h>

#include "base/runtime/log.h"
#include "client/gateway/gateway.h"
#include "client/gateway/port.h"
#include "client/gateway/tls.h"
#include "conf/daemon.h"
#include "proto/credentials.h"

typedef struct {
    daemon_t daemon;
    loop_t *loop;
    gateway_t *gateway;
    SSL_CTX *tls;    /* loaded by check_setup, and kept here until the gateway takes it */
    nanos_t left_at; /* NEVER while it serves */
} program_t;

static bool check_setup(void *arg, const settings_t *settings, problem_t *problem)
{
    program_t *program = arg;
    if (!*settings->gateway.credentials)
        return FAIL(problem,
                    "a gateway on its own needs credentials in [Gateway]. Make them on the "
                    "broker's host with: burpmq key add NAME --role client --out FILE");
    credentials_t credentials;
    bool readable =
        program->gateway || credentials_load(&credentials, settings->gateway.credentials, problem);
    credentials_wipe(&credentials);
    return readable && port_check(settings, problem) && tls_load(settings, &program->tls, problem);
}

static void hand_over_tls(program_t *program)
{
    gateway_use_tls(program->gateway, program->tls);
    program->tls = NULL;
}

static bool on_tick(void *arg, nanos_t now)
{
    program_t *program = arg;
    gateway_tick(program->gateway, now);
    if (program->left_at == NEVER)
        return false;
    if (gateway_is_idle(program->gateway) ||
        now >= program->left_at + program->daemon.settings->global.drain_timeout)
        loop_stop(program->loop);
    return true;
}

static void on_signal(void *arg, int number, nanos_t now)
{
    program_t *program = arg;
    if (number == SIGHUP) {
        if (daemon_reload(&program->daemon, check_setup, program))
            hand_over_tls(program);
    } else if (program->left_at == NEVER) {
        program->left_at = now;
        gateway_leave(program->gateway, now);
    } else {
        loop_stop(program->loop);
    }
}

static bool serve(program_t *program, problem_t *problem)
{
    const settings_t *settings = program->daemon.settings;
    program->loop = loop_new();
    program->gateway = gateway_new(program->loop, settings, problem);
    if (!program->gateway)
        return false;
    hand_over_tls(program);
    log_info("serving bui-monitor's protocol on port %" PRId64 "%s", settings->global.port,
             settings->global.ssl ? ", in TLS" : "");
    daemon_ready(&program->daemon);
    loop_run(program->loop, on_tick, on_signal, program);
    return true;
}

int main(int argc, char **argv)
{
    program_t program = {.left_at = NEVER};
    program.daemon = daemon_start("burpmq-gateway",
                                  "Serves bui-monitor's protocol from a burpmq broker, for a\n"
                                  "Burp-UI with `backend = parallel`.",
                                  argc, argv);
    problem_t problem;
    bool succeeded = check_setup(&program, program.daemon.settings, &problem) &&
                     (program.daemon.only_checks || serve(&program, &problem));
    gateway_destroy(&program.gateway);
    loop_destroy(&program.loop);
    SSL_CTX_free(program.tls);
    return daemon_finish(&program.daemon, succeeded ? NULL : &problem);
}
