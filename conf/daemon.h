/* What all daemons share: the command line, the log, the settings, and notifying systemd. */
#pragma once

#include "conf/settings.h"

enum { EXIT_BAD_SETUP = 2 };

typedef struct {
    char *path;           /* of the configuration file */
    const char *log_path; /* or NULL */
    settings_t *settings; /* a reload changes its contents, not its address */
    bool verbose;
    bool only_checks;
    bool is_supervised;  /* a broker started it, with an eventfd as its standard output */
    char *notify_socket; /* systemd's, or NULL */
} daemon_t;

/* A program's own checks of settings that are already known to be well-formed. */
typedef bool daemon_check_fn(void *arg, const settings_t *settings, problem_t *problem);

/* Exits after --help and --version, and on bad usage or a bad file. */
daemon_t daemon_start(const char *program, const char *summary, int argc, char **argv);

/* Tells systemd, or the broker that started the daemon, that it now serves. */
void daemon_ready(const daemon_t *daemon);

/* Reopens the log and rereads the configuration. If that is bad, it logs why, keeps the old
 * settings and returns false. */
bool daemon_reload(daemon_t *daemon, daemon_check_fn *check, void *arg);

/* Reports the problem that ends the program, if it is not NULL, and returns the exit code. */
int daemon_finish(daemon_t *daemon, const problem_t *problem);
