/* Counts each client's failed attempts, for as long as the exporter runs. */
#pragma once

#include "client/cli/health/server.h"

/* Those of one server. Start from {0}. It lasts until the process ends. */
typedef struct {
    struct failure_count *clients; /* in order of name */
    size_t count;
} failures_t;

/* Takes in a survey that succeeded, and replaces each client's `failures` with the exporter's own
 * count. Clients that the survey lacks are forgotten. */
void failures_update(failures_t *failures, health_server_t *survey);
