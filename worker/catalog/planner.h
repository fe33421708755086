/* Chooses the catalog's background work: backups to add ahead of time, and those to drop.
 *
 * Clients take turns, and each gets its newest missing backup added. A wrong choice only wastes
 * work, since a question is answered about the backups that burp lists for it. */
#pragma once

#include "worker/catalog/holdings.h"
#include "worker/inventory/inventory.h"

typedef struct {
    const settings_t *settings;
    const inventory_t *inventory;
    holdings_t *holdings;
    char *last; /* the client that had the last turn, or NULL */
} planner_t;

typedef struct {
    holding_t *holding; /* NULL for no work */
    backup_set_t kept;  /* for the caller to clear */
    backup_key_t added;
} job_t;

/* It looks at a few hundred clients at most, so call it again even if it finds nothing. */
job_t planner_next(planner_t *planner, nanos_t now);

/* The backups that the background work has yet to add. */
size_t planner_backlog(const planner_t *planner);

/* Whether the record shows every backup that burp had when it last listed its clients. */
static inline bool record_lists_backups(const client_record_t *record)
{
    return record->was_listed && !record->unsettled_since && !record->listing_error;
}

/* Whether burp lists none of the backups that the client had, for all we know by accident. */
static inline bool record_may_be_unmounted(const client_record_t *record, bool lists_none)
{
    return lists_none && record->announced.count;
}

/* The backups that the record takes to be there, for the caller to clear. */
MUST_CHECK backup_set_t record_backups(const client_record_t *record);
