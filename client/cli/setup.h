/* Finds the configuration and the credentials where the user has not named them. */
#pragma once

#include "base/value.h"
#include "client/cli/options.h"
#include "client/lib/burpmq.h"
#include "conf/settings.h"

#define SETUP_NO_CONFIG "no /etc/burpmq/burpmq.cfg, nor a buimonitor.cfg here or in /etc/burp"

/* The file that -c names, or the one that a broker would find, or NULL. Free it. */
MUST_CHECK char *setup_config_path(const options_t *options);

/* The settings in that file, or the defaults if there is no file. */
MUST_CHECK settings_t *setup_settings(const options_t *options, problem_t *problem);

/* Reads --timeout, if it was given. */
MUST_CHECK bool setup_timeout(const options_t *options, nanos_t *timeout, problem_t *problem);

/* A handle with --server, --max-age and --timeout applied. On failure, it prints the cause and
 * what to do, and returns NULL. */
MUST_CHECK burpmq_t *setup_handle(const options_t *options, problem_t *problem);

/* Reads the first argument, CLIENT or SERVER/CLIENT, and --server. Where they name none, the server
 * is "" and the client NULL. */
MUST_CHECK bool setup_client(const options_t *options, char server[NAME_SIZE], const char **client,
                             problem_t *problem);
