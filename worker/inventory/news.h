/* Turns the difference between a client's record and what has been said of it into events.
 *
 * Another worker must give an event the same id, though it has looked at other moments or has
 * started later. So an id rests on what burp shows, and on as little as possible that is counted.
 *
 * Each function returns whether record->announced has changed, which must then be stored. */
#pragma once

#include "worker/inventory/client_record.h"
#include "worker/journal/journal.h"

/* burp lists the client, or doesn't. On the journal's first list, that is no news. */
MUST_CHECK bool news_of_listing(journal_t *journal, client_record_t *record, bool is_listed);

/* Whether news_of_backups has to wait for a `c:X`, which the record would not ask for by itself. */
bool news_needs_listing(const client_record_t *record);

/* For a settled record. A client without any backup may only have had its storage unmounted, so
 * that counts as a deletion only with `believes_none`. */
MUST_CHECK bool news_of_backups(journal_t *journal, client_record_t *record, bool believes_none);

/* For a settled record whose backups have been announced. */
MUST_CHECK bool news_of_health(journal_t *journal, client_record_t *record,
                               const health_limits_t *limits);

/* A finished backup as an event without an id. */
event_t news_of_backup(event_text_t *text, const client_record_t *record,
                       const past_backup_t *backup);
