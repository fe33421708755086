/* What a command wants to know about health: the thresholds that it sends to the workers, and the
 * clients that it selects from their answers. */
#pragma once

#include "base/runtime/json.h"
#include "client/cli/options.h"

#define HEALTH_NONE_SELECTED "--only, --label or --exclude leaves no client"

/* {0} asks about every client of every server, with the workers' own thresholds. */
typedef struct {
    const char *server;                  /* the only one to ask, or NULL */
    const char *client;                  /* the only one to ask about, or NULL */
    char params[64];                     /* of the method, or "" */
    const char *only, *exclude, *labels; /* as options_t holds them */
    bool problems_only;                  /* a client that is OK is counted, but not kept */
    bool waits_for_all;                  /* even once a server has found `client` */
} health_request_t;

/* The request points into the options. */
MUST_CHECK bool health_request_read(health_request_t *request, const options_t *options,
                                    problem_t *problem);

/* Whether --only, --label and --exclude select this row of the server's answer. */
bool health_request_selects(const health_request_t *request, const char *server, const json_t *row);

/* The same for --only and --exclude alone. */
bool health_request_selects_name(const health_request_t *request, const char *server,
                                 const char *client);
