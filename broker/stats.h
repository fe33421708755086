/* Answers requests for `status`. Every worker is first asked for a report, so that the metrics
 * include all that the caller has seen happen. A worker that is slow to report is shown with its
 * previous metrics. */
#pragma once

#include "broker/servers.h"

typedef struct stats stats_t;

stats_t *stats_new(const settings_t *settings, connections_t *connections,
                   const servers_t *servers);
void stats_destroy(stats_t **stats);

void stats_request(stats_t *stats, connection_t *client, const message_t *message, nanos_t now);
void stats_cancel(stats_t *stats, connection_t *client, uint64_t id);

/* Asks for reports, and answers the requests whose reports have come. */
void stats_flush(stats_t *stats, nanos_t now);

bool stats_is_idle(const stats_t *stats);
