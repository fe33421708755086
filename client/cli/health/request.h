/* What a command wants to know about health: the thresholds that it sends to the workers, and the
 * clients that it selects from their answers. */
#pragma once

#include "base/value.h"
#include "client/cli/filters.h"

#define HEALTH_NONE_SELECTED "--only, --label or --exclude leaves no client"

/* {0} asks about every client of every server, with the workers' own thresholds. */
typedef struct {
    char server[NAME_SIZE]; /* the only one to ask, or "" */
    const char *client;     /* the only one to ask about, or NULL */
    char params[64];        /* of the method, or "" */
    filters_t filters;
    bool problems_only; /* a client that is OK is counted, but not kept */
    bool waits_for_all; /* even once a server has found `client` */
} health_request_t;

/* Reads the options, and the argument CLIENT if there is one. The request points into the options.
 * Unless this fails, clear it afterwards. */
MUST_CHECK bool health_request_read(health_request_t *request, const options_t *options,
                                    problem_t *problem);
void health_request_clear(health_request_t *request);
