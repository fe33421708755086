/* Answers requests for status. Every worker is asked for its figures first, so that they include
 * all that the caller has seen happen; one that is slow to report is shown as it last was. */
#pragma once

#include "broker/servers.h"

typedef struct census census_t;

census_t *census_new(const settings_t *settings, peers_t *peers, const servers_t *servers);
void census_destroy(census_t **census);

void census_request(census_t *census, peer_t *client, const message_t *request, nanos_t now);
void census_cancel(census_t *census, peer_t *client, uint64_t id);

/* Asks for reports, and answers the requests that have theirs. */
void census_work(census_t *census, nanos_t now);

bool census_is_idle(const census_t *census);
