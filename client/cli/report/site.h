/* One server's part of a report: its verdicts, joined with the rows of its `events` stream.
 * Nothing here touches a socket.
 *
 * A site that has failed has no clients and no figures: half a stream would give wrong ones. */
#pragma once

#include "base/runtime/table.h"
#include "client/cli/health/server.h"
#include "client/cli/report/gaps.h"
#include "client/cli/report/history.h"

/* What site_read needs to be given. */
#define SITE_EVENT_TYPES "backup_finished,backup_failed,client_added,client_removed"

typedef struct {
    const char *name;
    const period_t *period;
    bool drawn; /* keep what the calendars and charts need */
    failure_t failure;
    history_t **clients; /* in order of name, after site_finish */
    size_t count;
    totals_t totals;
    gaps_t gaps; /* within the period */

    zhashx_t *by_name;
    int64_t watched_until; /* from the bookmark, or -1 if the last row was not one */
} site_t;

/* The site points into `health` and `period`. */
void site_init(site_t *site, const health_server_t *health, const period_t *period, bool drawn);
void site_clear(site_t *site);

/* Takes a chunk of the stream. */
void site_read(site_t *site, bytes_t rows);

/* After the stream's end, and once `failure` has been set if that was one. */
void site_finish(site_t *site, const health_request_t *request);

static inline bool site_has_failed(const site_t *site)
{
    return site->failure.status != BURPMQ_OK;
}

/* The share of the period in which failures were being watched for, from 0 to 1. */
double site_watched(const site_t *site);
