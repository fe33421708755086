/* The commands of `burpmq`. Each lives in a cmd_*.c, and is listed here and in command.c. */
#pragma once

#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/lib/burpmq.h"

typedef struct {
    const char *name;      /* one or two words */
    const char *arguments; /* as the usage line shows them */
    size_t least, most;    /* how many arguments it takes */
    const char *summary;
    const char *details;
    const char *examples; /* one to a line, each without `burpmq` */
    option_set_t options; /* with OPTIONS_TO_ASK, `run` is given a handle; otherwise NULL */
    exit_code_t (*run)(const options_t *options, burpmq_t *mq);
    /* For a command with exit codes of its own: how it ends when it can't be run. Or NULL. */
    exit_code_t (*give_up)(const char *reason);
} command_t;

extern const command_t command_backups, command_cat, command_check, command_clients, command_diff,
    command_doctor, command_du, command_events, command_exporter, command_find, command_get,
    command_history, command_key_add, command_key_list, command_key_revoke, command_log, command_ls,
    command_query, command_report, command_status, command_top;

typedef struct {
    const command_t *command;
    const char *job; /* the heading that --help puts above it, or NULL under the last one */
} command_row_t;

extern const command_row_t commands[];
extern const size_t command_count;
