/* burpmq doctor: as whom the checks in doctor/ run, and in which order. */
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "client/cli/command.h"
#include "client/cli/doctor/brokers.h"
#include "client/cli/doctor/files.h"
#include "client/cli/doctor/pool.h"
#include "client/cli/doctor/restores.h"
#include "client/cli/doctor/rivals.h"
#include "client/cli/doctor/trial.h"
#include "client/cli/setup.h"

#define DOCTOR_TIMEOUT SECONDS(30)

/* Those of a worker or a gateway that runs without a broker beside it, or "". */
static const char *own_credentials(const settings_t *settings)
{
    return *settings->worker.credentials ? settings->worker.credentials
                                         : settings->gateway.credentials;
}

/* Drops root for good, so that the burpbin that the file names gets only the service's rights. */
static bool become_service(doctor_t *doctor, const struct passwd *user)
{
    const char *credentials = own_credentials(doctor->settings);
    struct stat status;
    if (!user && geteuid() == 0 &&
        (stat(doctor->settings->broker.state_dir, &status) == 0 ||
         stat(credentials, &status) == 0) &&
        !(user = getpwuid(status.st_uid)))
        return doctor_say(doctor, VERDICT_PROBLEM, "user",
                          "the service's files belong to user %u, who has no name. Give --user",
                          status.st_uid);
    if (!user && geteuid() == 0)
        return doctor_say(doctor, VERDICT_WARNING, "user",
                          "checking as root, since there is no state_dir to show the service's "
                          "user. Name that with --user");
    if (!user && !(user = getpwuid(geteuid())))
        return doctor_say(doctor, VERDICT_OK, "user", "checking as user %u", geteuid());

    owner_t owner = {user->pw_uid, user->pw_gid};
    char *name = must_copy(bytes_of(user->pw_name));
    bool done = owner.user == geteuid() || (initgroups(name, owner.group) == 0 &&
                                            setgid(owner.group) == 0 && setuid(owner.user) == 0);
    if (done)
        doctor_say(doctor, VERDICT_OK, "user", "checking as %s", name);
    else
        doctor_say(doctor, VERDICT_PROBLEM, "user", "cannot check as %s: %m. Use sudo", name);
    free(name);
    return done;
}

/* Returns whether a child is worth trying. */
static bool check_files(doctor_t *doctor, const char *path, bool has_pool)
{
    const settings_t *settings = doctor->settings;
    bool readable = doctor_check_file(doctor, "config", path,
                                      strcmp(settings->global.password, PUBLISHED_PASSWORD) != 0);
    if (settings->global.ssl && *settings->global.sslcert)
        readable &= doctor_check_file(doctor, "sslcert", settings->global.sslcert, false);
    if (settings->global.ssl && *settings->global.sslkey)
        readable &= doctor_check_file(doctor, "sslkey", settings->global.sslkey, true);
    if (readable)
        trial_check_file(doctor, path);
    if (!*own_credentials(settings))
        doctor_check_state_dir(doctor);
    return has_pool && doctor_check_burp_files(doctor);
}

static void examine(doctor_t *doctor, const char *path)
{
    const settings_t *settings = doctor->settings;
    bool lone_worker = *settings->worker.credentials, lone_gateway = *settings->gateway.credentials;
    bool has_pool = settings->global.pool > 0 && (lone_worker || !lone_gateway);
    bool may_try = check_files(doctor, path, has_pool);

    burpmq_t *mq = NULL;
    if (lone_worker)
        mq = doctor_find_remote_broker(doctor, settings->worker.credentials, true);
    if (lone_gateway)
        mq = doctor_find_remote_broker(doctor, settings->gateway.credentials, false);
    if (!lone_worker && !lone_gateway)
        mq = doctor_find_local_broker(doctor);
    if (settings->wants_gateway && (lone_gateway || !(mq || lone_worker)))
        doctor_check_gateway_port(doctor);
    bool needs_key = has_pool && doctor_check_monitors(doctor) && lone_worker && !mq;
    if (needs_key)
        mq = doctor_borrow_key(doctor);
    if (has_pool && !mq)
        doctor_check_data_dir(doctor);
    if (may_try && settings->worker.restore)
        doctor_check_restores(doctor);
    if (needs_key && !mq)
        return;

    if (mq && has_pool)
        doctor_ask_pool(doctor, mq, settings->worker.server);
    else if (mq)
        doctor_ask_pool(doctor, mq, *settings->gateway.server ? settings->gateway.server : NULL);
    else if (may_try)
        doctor_try_pool(doctor);
    else if (has_pool)
        doctor_say(doctor, VERDICT_WARNING, "children", "not tried until burp's files are right");
    burpmq_close(&mq);
}

static void on_signal(int number)
{
    doctor_signal = number;
}

static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        signal(numbers[i], handler);
}

static void examine_file(doctor_t *doctor, const char *path, const struct passwd *user)
{
    problem_t problem;
    settings_t *settings = settings_load(path, &problem);
    doctor->settings = settings;
    if (!settings) {
        doctor_say(doctor, VERDICT_PROBLEM, "config", "%s", problem.text);
    } else if (become_service(doctor, user)) {
        handle_signals(on_signal);
        examine(doctor, path);
        handle_signals(SIG_DFL);
    }
    settings_destroy(&settings);
    if (doctor_signal)
        raise(doctor_signal);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    const char *name = options->value[OPTION_USER];
    const struct passwd *user = name ? getpwnam(name) : NULL;
    char *path = setup_config_path(options);
    nanos_t timeout = DOCTOR_TIMEOUT;
    problem_t problem;
    bool valid = setup_timeout(options, &timeout, &problem) &&
                 (!name || user || FAIL(&problem, "--user: no user is named \"%s\"", name)) &&
                 (path || FAIL(&problem, "found " SETUP_NO_CONFIG ". Name the file with -c"));
    doctor_t doctor = {.json = options->value[OPTION_JSON], .deadline = clock_now() + timeout};
    if (valid) {
        examine_file(&doctor, path, user);
        doctor_conclude(&doctor);
    } else {
        output_note("%s", problem.text);
    }
    free(path);
    return valid && !doctor.problems ? CODE_DONE : CODE_BAD_USAGE;
}

const command_t command_doctor = {
    .name = "doctor",
    .arguments = "",
    .summary = "check a configuration, and say what to change",
    .details = "Checks the configuration, the files that it names, the ports and real burp\n"
               "monitors. It asks the broker if that is running, and otherwise starts a pool\n"
               "for a moment. Root checks as the service's user. A problem makes the exit\n"
               "code 2.",
    .examples = "doctor\n"
                "doctor -c /etc/burp/buimonitor.cfg",
    .options = WITH(USER) | WITH(TIMEOUT) | WITH(JSON),
    .run = run,
};
