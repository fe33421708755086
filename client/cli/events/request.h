/* Which events the user has asked for, and what is to be done with them. */
#pragma once

#include "base/value.h"
#include "client/cli/options.h"

typedef struct {
    char server[NAME_SIZE]; /* "" for all */
    const char *client;     /* or NULL */
    const char *types;      /* with commas between, or NULL for all */
    int64_t since;          /* 0 for the whole journal */
    bool follows;
    bool is_json;
    const char *cursor_path; /* or NULL */
    const char *command;     /* or NULL */
    nanos_t command_limit;
} events_request_t;

/* The request points into the options. */
MUST_CHECK bool events_request_read(events_request_t *request, const options_t *options,
                                    problem_t *problem);
