/* Every file of every backup, on disk. docs/architecture.md describes it.
 *
 * It makes one change at a time. Backups that questions wait for go first, and the questions take
 * turns. It has two threads, so that a question is answered while a file is being written. */
#pragma once

#include "worker/catalog/reading.h"
#include "worker/inventory/inventory.h"

typedef struct catalog catalog_t;

catalog_t *catalog_new(context_t *context, fetcher_t *fetcher, const inventory_t *inventory);

/* Every question must have left. */
void catalog_destroy(catalog_t **catalog);

/* Starts the next change, if it is time. Call it before the scheduler hands out attempts. */
void catalog_dispatch(catalog_t *catalog, nanos_t now);
void catalog_tick(catalog_t *catalog, nanos_t now);
void catalog_count(const catalog_t *catalog, metrics_t *metrics);

/* A question counts against a limit from when it has entered until it leaves. */
MUST_CHECK status_t catalog_enter(catalog_t *catalog, problem_t *problem);
void catalog_leave(catalog_t *catalog);

bool catalog_has(const catalog_t *catalog, bytes_t burp_client, backup_key_t key);

/* The rest may be called only once it is open. Until then, this tries to open it, and wakes
 * `wakeup` with the outcome. */
MUST_CHECK bool catalog_await_open(catalog_t *catalog, wakeup_t *wakeup);

/* Why the backup could not be added a moment ago, and won't be tried now. Otherwise NULL. */
const char *catalog_refusal(const catalog_t *catalog, bytes_t burp_client, backup_key_t key,
                            nanos_t now);

/* A question's wait for a backup. To give it up, take the wakeup off its list. */
typedef struct {
    wakeup_t wakeup;
    bytes_t burp_client;
    backup_key_t key;
    priority_t priority;
    size_t backlog; /* all that the question still lacks, for the metrics */
} demand_t;

/* For a backup that it neither has nor refuses. Wakes the demand once it does either. */
void catalog_demand(catalog_t *catalog, demand_t *demand);

/* Has the backup added in the background. */
void catalog_want(catalog_t *catalog, bytes_t burp_client, backup_key_t key);

reading_t *catalog_read(catalog_t *catalog, const reading_spec_t *spec);

/* A reading has found the client's file damaged. */
void catalog_discard(catalog_t *catalog, bytes_t burp_client);
