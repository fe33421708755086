#include "client/cli/doctor/pool.h"

#include <inttypes.h>
#include <unistd.h>

#include "client/cli/answer.h"
#include "client/cli/doctor/trial.h"
#include "client/cli/server_problem.h"

#define REQUEST_TIMEOUT SECONDS(5)

enum { POLL_MS = 50 };

/* Waits for the request's reply. A signal cancels the request. */
static bool await(answer_t *answer, burpmq_t *mq, uint64_t id)
{
    must_be_submitted(id);
    burpmq_reply_t *reply;
    while (!(reply = burpmq_receive(mq, POLL_MS)))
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
        burpmq_set_timeout(mq, to_seconds(REQUEST_TIMEOUT));
    return mq;
}

burpmq_t *doctor_reach(const char *credentials, failure_t *failure)
{
    burpmq_t *mq = open_handle(credentials, &failure->problem);
    answer_t stats = {0};
    if (mq && !await(&stats, mq, burpmq_submit_servers(mq, NULL))) {
        *failure = stats.failure;
        burpmq_close(&mq);
    }
    answer_clear(&stats);
    return mq;
}

static const json_t *server_named(const answer_t *stats, const char *name)
{
    JSON_FOREACH(server, json_get(stats->json, "servers"))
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
        *server_children_problem(server) && (!ready || json_integer(server, "children_failed") > 1);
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
    else if (*server_children_problem(server))
        doctor_say(doctor, VERDICT_PROBLEM, "children", "%s: %s", name,
                   server_children_problem(server));
    else
        doctor_say(doctor, ready ? VERDICT_WARNING : VERDICT_PROBLEM, "children",
                   "%s: still warming, with %" PRId64 " of %" PRId64 " ready. A large burp "
                   "server can take minutes: raise --timeout",
                   name, ready, wanted);
}

static void check_data(doctor_t *doctor, const json_t *server, const char *name)
{
    const char *problem = server_data_problem(server);
    doctor_say(doctor, *problem ? VERDICT_PROBLEM : VERDICT_OK, "data_dir", "%s: %s", name,
               *problem ? problem : "no worker reports a problem with it");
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
                   "%s to burp-server.conf, and reload burp",
                   count ? own : "CNAME");
    answer_clear(&answer);
}

/* `trial` is NULL for a broker that was running. */
static void check_server(doctor_t *doctor, burpmq_t *mq, const char *name, trial_t *trial)
{
    answer_t stats = {0};
    const json_t *server;
    for (;; usleep(POLL_MS * 1000)) {
        await(&stats, mq, burpmq_submit_servers(mq, NULL));
        server = server_named(&stats, name);
        if (trial && trial_has_ended(trial)) {
            trial_report(doctor, trial, "children", true);
            answer_clear(&stats);
            return;
        }
        if (has_settled(server) || (!trial && !json_integer(server, "workers")) || doctor_signal ||
            clock_now() >= doctor->deadline)
            break;
    }
    if (stats.json)
        check_children(doctor, server, name);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "children", "%s", stats.failure.problem.text);
    if (!trial && json_integer(server, "workers"))
        check_data(doctor, server, name);
    if (json_integer(server, "children_ready") && burpmq_set_server(mq, name) == 0) {
        check_shim(doctor, server);
        check_answers(doctor, mq);
    }
    answer_clear(&stats);
}

void doctor_ask_pool(doctor_t *doctor, burpmq_t *mq, const char *server)
{
    answer_t stats = {0};
    if (!server)
        await(&stats, mq, burpmq_submit_servers(mq, NULL));
    const json_t *servers = json_get(stats.json, "servers");
    JSON_FOREACH(each, servers)
        check_server(doctor, mq, json_text(each, "name"), NULL);
    if (!json_first(servers))
        check_server(doctor, mq, server ? server : doctor->settings->worker.server, NULL);
    answer_clear(&stats);
}

void doctor_try_pool(doctor_t *doctor)
{
    problem_t problem;
    trial_t *trial = trial_serve(doctor->settings, &problem);
    burpmq_t *mq = trial ? open_handle(trial_credentials(trial), &problem) : NULL;
    if (mq)
        check_server(doctor, mq, doctor->settings->worker.server, trial);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "children", "not tried: %s", problem.text);
    burpmq_close(&mq);
    trial_destroy(&trial);
}
