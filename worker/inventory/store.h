/* The inventory's files in data_dir. It waits for the disk, so keep it off the event loop.
 *
 * inventory.db has the figures of finished backups, and can be rebuilt from burp. journal.db has
 * the events, and each client's last failure with its log, and can't. */
#pragma once

#include "worker/inventory/tables.h"

typedef struct store store_t;

/* Touches no file yet. */
store_t *store_new(const settings_t *settings);
void store_destroy(store_t **store);

/* Opens the files anew, and returns whether they can be written. It reads them if they can, and the
 * first time also if they can't. A damaged file is replaced, and gives what it can. */
MUST_CHECK bool store_open(store_t *store, records_t *records, problem_t *problem);

/* After a failure to write or to read, open it again. */
MUST_CHECK bool store_write(store_t *store, const changes_t *changes, problem_t *problem);

/* As tables_read_text and tables_read_events. */
MUST_CHECK bool store_read(store_t *store, stored_t what, bytes_t burp_client, backup_key_t key,
                           char **text, problem_t *problem);
MUST_CHECK bool store_read_events(store_t *store, event_page_t *page, problem_t *problem);
