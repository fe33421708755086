#include "conf/daemon.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sodium.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/text.h"

static void print_help(const char *program, const char *summary)
{
    printf("Usage: %s [-c FILE] [-l FILE] [-v] [--check]\n\n%s\n\n"
           "Options:\n"
           "  -c, --config FILE    the configuration. By default /etc/burpmq/burpmq.cfg, or else\n"
           "                       bui-monitor's, where that would look for it\n"
           "  -l, --logfile FILE   append the log to this file, not to standard error\n"
           "  -v, --verbose        log more\n"
           "  -t, --check          check the configuration, and exit\n"
           "  -V, --version        print the version\n"
           "  -h, --help           print this help\n\n"
           "SIGHUP rereads the configuration. SIGTERM finishes the work in hand, then stops.\n",
           program, summary);
}

static _Noreturn void refuse(const char *program, const char *reason)
{
    if (reason)
        fprintf(stderr, "%s: %s\n", program, reason);
    fprintf(stderr, "Try '%s --help'.\n", program);
    exit(EXIT_BAD_SETUP);
}

/* The options are bui-monitor's, which also ignores -d and -i, plus --check and --ward. A broker
 * passes --ward to the programs that it supervises. */
static daemon_t read_options(const char *program, const char *summary, int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"logfile", required_argument, NULL, 'l'},
        {"verbose", no_argument, NULL, 'v'},
        {"check", no_argument, NULL, 't'},
        {"ward", no_argument, NULL, 'w'},
        {"debug", no_argument, NULL, 'd'},
        {"migrations", required_argument, NULL, 'i'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    daemon_t daemon = {0};
    const char *path = NULL;
    for (int option; (option = getopt_long(argc, argv, "c:l:vtdi:Vh", options, NULL)) != -1;) {
        if (option == '?')
            refuse(program, NULL);
        if (option == 'V')
            printf("%s %s\n", program, BURPMQ_VERSION);
        if (option == 'h')
            print_help(program, summary);
        if (option == 'V' || option == 'h')
            exit(EXIT_SUCCESS);
        path = option == 'c' ? optarg : path;
        daemon.log_path = option == 'l' ? optarg : daemon.log_path;
        daemon.verbose |= option == 'v';
        daemon.only_checks |= option == 't';
        daemon.is_supervised |= option == 'w';
    }
    if (optind < argc)
        refuse(program, "name the configuration file with -c");
    daemon.path = path ? must_copy(bytes_of(path)) : settings_find();
    if (!daemon.path)
        refuse(program, "there is no /etc/burpmq/burpmq.cfg, nor a buimonitor.cfg here or in "
                        "/etc/burp. Name the configuration file with -c");
    return daemon;
}

/* Each connection takes a descriptor, and the usual soft limit is 1,024. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool open_log(const daemon_t *daemon, problem_t *problem)
{
    if (!daemon->log_path || daemon->only_checks)
        return true;
    int fd = open(daemon->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
    bool done = fd >= 0 && dup2(fd, STDERR_FILENO) >= 0;
    if (!done)
        file_explain(problem, "write the log to", daemon->log_path);
    if (fd >= 0)
        close(fd);
    return done;
}

daemon_t daemon_start(const char *program, const char *summary, int argc, char **argv)
{
    /* Blocked, so that a SIGHUP during start-up is handled once the loop runs. */
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    sigprocmask(SIG_BLOCK, &hangup, NULL);

    daemon_t daemon = read_options(program, summary, argc, argv);
    const char *notify_socket = getenv("NOTIFY_SOCKET");
    daemon.notify_socket = notify_socket ? must_copy(bytes_of(notify_socket)) : NULL;
    unsetenv("NOTIFY_SOCKET"); /* so that its child processes can't notify systemd */
    text_init();
    log_init(program, daemon.verbose);
    allow_many_files();
    problem_t problem = {"libsodium cannot start"};
    if (sodium_init() < 0 || !open_log(&daemon, &problem) ||
        !(daemon.settings = settings_load(daemon.path, &problem)))
        exit(daemon_finish(&daemon, &problem));
    return daemon;
}

void daemon_ready(const daemon_t *daemon)
{
    if (daemon->is_supervised)
        eventfd_write(STDOUT_FILENO, 1);
    if (daemon->notify_socket && setenv("NOTIFY_SOCKET", daemon->notify_socket, true) == 0)
        sd_notify(true, "READY=1");
}

bool daemon_reload(daemon_t *daemon, daemon_check_fn *check, void *arg)
{
    problem_t problem;
    if (!open_log(daemon, &problem))
        log_error("%s", problem.text);
    settings_t *settings = settings_load(daemon->path, &problem);
    if (settings)
        settings_keep_fixed(settings, daemon->settings);
    bool good = settings && check(arg, settings, &problem);
    if (good) {
        /* Others point to the running settings, so the new ones take their place. */
        health_sections_t old_health = daemon->settings->health;
        *daemon->settings = *settings;
        settings->health = old_health;
        log_info("reloaded the configuration");
    } else {
        log_error("%s. The old settings stay", problem.text);
    }
    settings_destroy(&settings);
    return good;
}

int daemon_finish(daemon_t *daemon, const problem_t *problem)
{
    if (problem)
        log_error("%s", problem->text);
    else if (daemon->only_checks)
        printf("%s is good\n", daemon->path);
    settings_destroy(&daemon->settings);
    free(daemon->path);
    free(daemon->notify_socket);
    return problem ? EXIT_BAD_SETUP : EXIT_SUCCESS;
}
