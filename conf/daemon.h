/* What every daemon does first: read its command line, open its log and load its settings. */
#pragma once

#include "conf/settings.h"

enum { EXIT_BAD_SETUP = 2 };

typedef struct {
    const char *path; /* of the configuration file */
    settings_t *settings;
    bool verbose;
} daemon_t;

/* Exits after --help and --version, and on bad usage or a bad file. */
daemon_t daemon_start(const char *program, const char *summary, int argc, char **argv);
