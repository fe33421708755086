/* The inventory's files in data_dir. It waits for the disk, so keep it off the event loop.
 *
 * inventory.db has the figures of finished backups, and can be rebuilt from burp. journal.db has
 * each client's last failure with its log, and can't. */
#pragma once

#include "worker/inventory/client_record.h"

typedef struct store store_t;

/* Touches no file yet. */
store_t *store_new(const settings_t *settings);
void store_destroy(store_t **store);

/* What the files hold, as one or two records for a client. */
typedef struct {
    client_record_t **items;
    size_t count;
} records_t;

void records_clear(records_t *records);

/* Opens the files anew, and returns whether they can be written. It reads them if they can, and the
 * first time also if they can't. A damaged file is replaced, and gives what it can. */
MUST_CHECK bool store_open(store_t *store, records_t *records, problem_t *problem);

/* After a failure to write or to read, open it again. */
MUST_CHECK bool store_write(store_t *store, const changes_t *changes, problem_t *problem);

typedef enum { STORED_COUNTERS, STORED_LOG } stored_t;

/* Sets *text, for the caller to free, if it has that for the backup. */
MUST_CHECK bool store_read(store_t *store, stored_t what, bytes_t burp_client, backup_key_t key,
                           char **text, problem_t *problem);
