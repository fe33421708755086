/* The servers that a key may ask, and the names of their clients. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/filters.h"

#define FLEET_IS_EMPTY \
    "the broker knows no server for this key. Start a worker, or set the broker's pool above 0"

/* Fills a clear *status with the broker's status, and returns its array of servers. NULL if that
 * fails or there are none, and status->failure then says why. */
const json_t *fleet_servers(answer_t *status, burpmq_t *mq);

/* Whether --server, whose value is `only`, selects this entry of the status. NULL selects all. */
static inline bool fleet_includes(const json_t *server, const char *only)
{
    return !only || strcmp(json_text(server, "name"), only) == 0;
}

/* The next two read the names of the clients. They change the handle's options, so call them last.
 */

/* Says that there is no such client on `server`, which may be "" for all, and suggests one whose
 * name is near. */
problem_t fleet_explain_absence(burpmq_t *mq, const char *server, const char *client,
                                bool may_be_hidden);

/* Warns of each --client that matches no client of the server `only`, or of any if that is NULL. */
void fleet_check_filters(burpmq_t *mq, const char *only, const options_t *options);
