#include "conf/daemon.h"

#include <getopt.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/text.h"

static void print_help(const char *program, const char *summary)
{
    printf("Usage: %s -c FILE [-v]\n\n%s\n\n"
           "Options:\n"
           "  -c, --config FILE   the configuration file\n"
           "  -v, --verbose       log more\n"
           "  -V, --version       print the version\n"
           "  -h, --help          print this help\n",
           program, summary);
}

static _Noreturn void refuse(const char *program, const char *reason)
{
    if (reason)
        fprintf(stderr, "%s: %s\n", program, reason);
    fprintf(stderr, "Try '%s --help'.\n", program);
    exit(EXIT_BAD_SETUP);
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

daemon_t daemon_start(const char *program, const char *summary, int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"verbose", no_argument, NULL, 'v'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    daemon_t daemon = {0};
    for (int option; (option = getopt_long(argc, argv, "c:vVh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            daemon.path = optarg;
            break;
        case 'v':
            daemon.verbose = true;
            break;
        case 'V':
            printf("%s %s\n", program, BURPMQ_VERSION);
            exit(EXIT_SUCCESS);
        case 'h':
            print_help(program, summary);
            exit(EXIT_SUCCESS);
        default:
            refuse(program, NULL);
        }
    }
    if (optind < argc || !daemon.path)
        refuse(program, "name the configuration file with -c");

    text_init();
    log_init(program, daemon.verbose);
    allow_many_files();
    problem_t problem = {"libsodium cannot start"};
    if (sodium_init() < 0 || !(daemon.settings = settings_load(daemon.path, &problem))) {
        log_error("%s", problem.text);
        exit(EXIT_BAD_SETUP);
    }
    return daemon;
}
