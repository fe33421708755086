/* Fills a selection with the entries of a backup: from the catalog if that has them, which is
 * quick, and otherwise from burp's `p:*`. */
#pragma once

#include "worker/catalog/catalog.h"
#include "worker/restore/selection.h"

typedef struct listing listing_t;

/* It may destroy the listing. */
typedef void listing_done_fn(void *arg, status_t status, const char *text, nanos_t now);

typedef struct {
    fetcher_t *fetcher;
    catalog_t *catalog;
    priority_t priority;
    bytes_t burp_client; /* this and the selection must outlive the listing */
    uint32_t backup;
    selection_t *selection;
    size_t max_memory; /* of the selection. Beyond that, it ends with too_large */
    listing_done_fn *done;
    void *arg;
} listing_spec_t;

/* `done` is never called from within these. */
listing_t *listing_start(const listing_spec_t *spec, nanos_t now);

/* After a success: calls `done` again, once burp has said whether it still has the very backup. */
void listing_confirm(listing_t *listing, nanos_t now);

void listing_destroy(listing_t **listing);

/* After a success. */
backup_key_t listing_backup(const listing_t *listing);

/* Whether burp keeps the backup as deltas against later ones. */
bool listing_is_rebuilt(const listing_t *listing);
