/* Decides what to ask burp next about one client, and how urgent that is. */
#pragma once

#include "worker/fetch/pace.h"
#include "worker/inventory/client_record.h"

/* Notes whether it is time for a routine look, or for a retry. Returns whether it is. */
bool plan_check_due(client_record_t *record, const pace_t *pace, nanos_t now);

/* Whether a routine look is at the log of an attempt, and not at the list of backups. */
bool plan_watches_log(const client_record_t *record);

/* Whether a verdict has to wait for an answer. */
bool plan_owes_question(const client_record_t *record);

/* Whether there are questions left about the backups that may have ended since then. */
bool plan_lacks_history(const client_record_t *record, int64_t since);

/* The next question. With `storing`, that includes the figures that the store lacks. */
urgency_t plan_question(const client_record_t *record, bool storing, query_t *query);
