/* What the worker knows of the fleet: a record for each burp client, kept current in the background
 * and kept across restarts.
 *
 * A record is settled once it owes no question and its failure is on the disk. Only then does its
 * evidence change, so a verdict never rests on half the facts. */
#pragma once

#include "worker/common/waitlist.h"
#include "worker/fetch/client_list.h"
#include "worker/inventory/disk.h"

typedef struct inventory inventory_t;

inventory_t *inventory_new(context_t *context, const pool_t *pool, fetcher_t *fetcher,
                           client_list_t *client_list, nanos_t now);

/* The disk's thread must be gone. */
void inventory_destroy(inventory_t **inventory);

/* Starts the questions and writes that are due. Call it before the scheduler hands out attempts. */
void inventory_dispatch(inventory_t *inventory, nanos_t now);

/* Whether the store has been read, or has been found unusable. */
bool inventory_is_loaded(const inventory_t *inventory);

/* When burp was asked for the last list of clients. LONG_AGO if it has been down since. */
nanos_t inventory_listed_at(const inventory_t *inventory);

/* Whether each record that was unsettled at `moment` has been settled. */
bool inventory_has_settled(const inventory_t *inventory, nanos_t moment);

/* Wakes it once any of those three may have changed. */
void inventory_await(inventory_t *inventory, wakeup_t *wakeup);

/* A record lasts until the next event. These give only clients that burp lists, or NULL. */
const client_record_t *inventory_find(const inventory_t *inventory, bytes_t burp_client);

/* The first in order of name after `name`, which may be NULL. */
const client_record_t *inventory_next(const inventory_t *inventory, const char *name);

/* The figures of a backup that burp has just listed, if it has them. */
const figures_t *inventory_figures(const inventory_t *inventory, bytes_t burp_client,
                                   backup_key_t key);

/* Figures that a method has read. Takes `counters`. */
void inventory_add_figures(inventory_t *inventory, bytes_t burp_client, backup_key_t key,
                           figures_t figures, char *counters, nanos_t now);

/* Has a client's backups that ended since then read ahead of the backlog, or without a name, every
 * client's. inventory_await wakes as each client's are complete. */
void inventory_want_history(inventory_t *inventory, bytes_t burp_client, int64_t since);

disk_t *inventory_disk(const inventory_t *inventory);
journal_t *inventory_journal(const inventory_t *inventory);

/* The clients that it knows of, from burp or from the store. */
size_t inventory_size(const inventory_t *inventory);

void inventory_count(const inventory_t *inventory, metrics_t *metrics);
