/* Every server that the key may ask, or only one, each with its clients. */
#pragma once

#include "client/cli/answer.h"

#define FLEET_IS_EMPTY \
    "the broker knows no server for this key. Start a worker, or set the broker's pool above 0"

typedef struct {
    const char *name;
    answer_t clients; /* to c:. A server that is down has its failure here */
} fleet_server_t;

typedef struct {
    answer_t stats;
    fleet_server_t *servers;
    size_t count;
} fleet_t;

/* Asks all the servers at once, or `only` that one, and so changes the handle's server. False if
 * the broker named none: stats.failure then says why. Clear the fleet whatever the outcome. */
MUST_CHECK bool fleet_survey(fleet_t *fleet, const char *only, burpmq_t *mq);
void fleet_clear(fleet_t *fleet);

/* Whether a server in the broker's stats is the `only` one, or that is NULL. */
bool fleet_includes(const json_t *server, const char *only);
