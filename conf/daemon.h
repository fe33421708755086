/* What every daemon does alike: its command line, its log, its settings, and telling systemd. */
#pragma once

#include "conf/settings.h"

enum { EXIT_BAD_SETUP = 2 };

typedef struct {
    char *path;           /* of the configuration file */
    const char *log_path; /* or NULL */
    settings_t *settings; /* it stays at one address, through reloads */
    bool verbose;
    bool only_checks;
    bool is_supervised;  /* a broker started it, with an eventfd as its standard output */
    char *notify_socket; /* systemd's, or NULL */
} daemon_t;

/* What a program asks of its settings beyond their being well-formed. */
typedef bool daemon_check_fn(void *arg, const settings_t *settings, problem_t *problem);

/* Exits after --help and --version, and on bad usage or a bad file. */
daemon_t daemon_start(const char *program, const char *summary, int argc, char **argv);

/* Tells whoever started it, systemd or a broker, that it serves. */
void daemon_ready(const daemon_t *daemon);

/* Reopens the log and rereads the file. For a bad one it says why, changes nothing and is false. */
bool daemon_reload(daemon_t *daemon, daemon_check_fn *check, void *arg);

/* Reports the problem that ends the program, if it is not NULL, and returns the exit code. */
int daemon_finish(daemon_t *daemon, const problem_t *problem);
