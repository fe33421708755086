#include "client/cli/doctor/brokers.h"

#include "base/runtime/alloc.h"
#include "client/cli/doctor/files.h"
#include "client/cli/doctor/pool.h"
#include "client/cli/doctor/rivals.h"
#include "conf/state_dir.h"

static bool is_listened_on(const settings_t *settings, const char *endpoint)
{
    address_t wanted, offered;
    problem_t problem;
    if (!value_address(bytes_of(endpoint), &wanted, &problem))
        return false;
    for (bytes_t rest = bytes_of(settings->broker.listen); rest.size;)
        if (value_address(bytes_take_item(&rest), &offered, &problem) &&
            offered.port == wanted.port &&
            (strcmp(offered.host, wanted.host) == 0 || strcmp(offered.host, "0.0.0.0") == 0 ||
             strcmp(offered.host, "::") == 0))
            return true;
    return false;
}

/* admin.creds is written at the first start, and keeps the address that `listen` had then. Returns
 * whether it has reported that. */
static bool report_old_endpoint(doctor_t *doctor, const char *admin, verdict_t verdict)
{
    credentials_t credentials;
    bool is_old = credentials_load(&credentials, admin, &(problem_t){0});
    for (size_t i = 0; is_old && i < credentials.broker_count; i++)
        is_old = !is_listened_on(doctor->settings, credentials.brokers[i].endpoint);
    if (is_old)
        doctor_say(doctor, verdict, "broker",
                   "listen is %s, but %s has endpoint = %s. Edit that line, there and in any other "
                   "credentials that have it",
                   doctor->settings->broker.listen, admin, credentials.brokers[0].endpoint);
    credentials_wipe(&credentials);
    return is_old;
}

burpmq_t *doctor_find_local_broker(doctor_t *doctor)
{
    const char *listen = doctor->settings->broker.listen;
    char *admin = must_format("%s/" STATE_DIR_ADMIN, doctor->settings->broker.state_dir);
    failure_t failure;
    burpmq_t *mq = NULL;
    if (!doctor_listen_is_taken(doctor->settings)) {
        doctor_say(doctor, VERDICT_OK, "broker", "none is running, and %s is free", listen);
        report_old_endpoint(doctor, admin, VERDICT_WARNING);
    } else if ((mq = doctor_reach(admin, &failure))) {
        doctor_say(doctor, VERDICT_OK, "broker", "running on %s", listen);
    } else if (!report_old_endpoint(doctor, admin, VERDICT_PROBLEM)) {
        doctor_say(doctor, VERDICT_PROBLEM, "broker",
                   "%s is in use, and " STATE_DIR_ADMIN " gets no answer there (%s). Stop what "
                   "holds the port, or change listen",
                   listen, failure.problem.text);
    }
    free(admin);
    return mq;
}

burpmq_t *doctor_find_remote_broker(doctor_t *doctor, const char *credentials, bool of_worker)
{
    if (!doctor_check_file(doctor, "credentials", credentials, true))
        return NULL;
    failure_t failure;
    burpmq_t *mq = doctor_reach(credentials, &failure);
    /* A worker's key may not ask, but only a broker that knows it can name its role. */
    bool is_workers = !mq && strstr(failure.problem.text, "has the role worker");
    if (of_worker ? is_workers : mq != NULL) {
        doctor_say(doctor, VERDICT_OK, "broker", "it accepts the key in %s", credentials);
        return mq;
    }
    doctor_say(doctor, VERDICT_PROBLEM, "broker",
               "%s. Check that the broker runs, and that %s has its endpoint and a key from "
               "`burpmq key add --role %s`",
               mq ? "the key is not a worker's" : failure.problem.text, credentials,
               of_worker ? "worker" : "client");
    burpmq_close(&mq);
    return NULL;
}

burpmq_t *doctor_borrow_key(doctor_t *doctor)
{
    const char *credentials = getenv("BURPMQ_CREDS");
    failure_t failure = {.problem = {"BURPMQ_CREDS is not set"}};
    burpmq_t *mq = credentials && *credentials ? doctor_reach(credentials, &failure) : NULL;
    if (!mq)
        doctor_say(doctor, VERDICT_WARNING, "children",
                   "not checked, since a worker is running and %s. Stop the worker, or put a "
                   "client's credentials in BURPMQ_CREDS",
                   failure.problem.text);
    return mq;
}
