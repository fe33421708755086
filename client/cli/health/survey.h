/* Asks every server for its health at once, and waits for the answers. */
#pragma once

#include "client/cli/health/server.h"

/* It owns all that it holds, so it may be handed to another thread. */
typedef struct {
    failure_t failure; /* why the broker named no server; the status is BURPMQ_OK if it did */
    health_server_t *servers; /* in order of name */
    size_t count;
} health_t;

/* Returns false if the broker named no server. Clear *health afterwards, whatever the outcome.
 * The handle must have no request outstanding, and its server is changed.
 *
 * If the request names a client, the other servers get only a short time once one has found it. */
MUST_CHECK bool health_survey(health_t *health, const health_request_t *request, burpmq_t *mq);
void health_clear(health_t *health);

/* If the survey has seen every client, warns of each filter that matched none, and returns true. */
bool health_check_filters(const health_t *health, const health_request_t *request);

/* A line of a report: a client, or else a server that needs attention itself. */
typedef struct {
    const health_server_t *server;
    const verdict_t *client; /* or NULL */
    severity_t severity;
} health_finding_t;

/* Lists them by server and name. Free the array, which points into *health. */
MUST_CHECK health_finding_t *health_findings(const health_t *health, size_t *count);

/* Puts the worst first, and within a severity, servers before clients. */
void health_rank(health_finding_t *findings, size_t count);
