/* The tables of the store's two files, and how records, changes and events become their rows. */
#pragma once

#include "worker/inventory/client_record.h"
#include "worker/inventory/database.h"

/* What the files hold, as up to three records for a client. */
typedef struct {
    client_record_t **items;
    size_t count;
    journal_head_t head;
} records_t;

void records_clear(records_t *records);

/* Each file also has a table `origin`, with the address of the burp server that it was filled from.
 */
typedef struct {
    database_format_t format;
    bool (*load)(database_t *database, records_t *records, problem_t *problem);
    const char *purge[2]; /* what to delete if the address has changed */
} tables_t;

extern const tables_t inventory_tables, journal_tables;

/* Each writes one change, in a transaction. The first leaves out a failure's log. */
MUST_CHECK bool tables_apply(database_t *database, const change_t *change, problem_t *problem);
MUST_CHECK bool tables_put_log(database_t *database, const change_t *change, problem_t *problem);

typedef enum { STORED_COUNTERS, STORED_LOG } stored_t;

/* Sets *text, for the caller to free, if the file has that for the backup. */
MUST_CHECK bool tables_read_text(database_t *database, stored_t what, bytes_t burp_client,
                                 backup_key_t key, char **text, problem_t *problem);

/* Some of the events between two serials. */
typedef struct {
    event_filter_t filter;
    int64_t after, until;
    events_t events;
} event_page_t;

/* Adds the first of them, and moves `after` as far as it has looked. */
MUST_CHECK bool tables_read_events(database_t *database, event_page_t *page, problem_t *problem);
