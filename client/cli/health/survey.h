/* Gathers what the rules need about every client of every server, and has each judged.
 *
 * `c:` names each client's last good and unfinished backups, so most clients cost one more query,
 * for backup_stats. The worker remembers those. */
#pragma once

#include "client/cli/health/rules.h"

typedef struct {
    char *name;
    failure_t failure; /* why it can't be reached; the status is BURPMQ_OK if it can */
    health_client_t *clients;
    size_t count;
    size_t excluded; /* further clients, which the rules don't cover */
} health_server_t;

/* It owns all that it holds, so it may be handed to another thread. */
typedef struct {
    failure_t failure; /* why the broker named no server; the status is BURPMQ_OK if it did */
    health_server_t *servers;
    size_t count;
} health_t;

/* Blocks until every server has answered or failed. False if the broker named none. Clear *health
 * afterwards, whatever the outcome. The handle must have no request outstanding; its server is
 * changed. The client as which burpmq logs in is left out, as long as it has no backup. */
MUST_CHECK bool health_survey(health_t *health, const health_rules_t *rules, burpmq_t *mq);
void health_clear(health_t *health);
