/* Asks burp the questions that the records plan, the most urgent first, a few at a time.
 * Older backups are read one at a time, within a budget. */
#pragma once

#include "worker/inventory/client_record.h"

typedef struct refresher refresher_t;

/* The record is in no queue by then. STATUS_UNAVAILABLE says nothing about the client. */
typedef void answer_fn(void *arg, client_record_t *record, const query_t *query,
                       const fetch_result_t *result, nanos_t now);

refresher_t *refresher_new(fetcher_t *fetcher, answer_fn *answered, void *arg, nanos_t now);
void refresher_destroy(refresher_t **refresher);

/* Moves the record to that queue, or out of them all with URGENCY_NONE. */
void refresher_place(refresher_t *refresher, client_record_t *record, urgency_t urgency);

/* With `hurried`, a caller is waiting for the clients that have no verdict yet. */
void refresher_dispatch(refresher_t *refresher, bool hurried, bool storing, nanos_t now);

/* The clients that are queued or being asked about. */
size_t refresher_size(const refresher_t *refresher);
