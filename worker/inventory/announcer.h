/* Keeps the journal in step with the records: decides when a record has news, and stores what has
 * been said of it. */
#pragma once

#include "worker/burp/pool.h"
#include "worker/fetch/pace.h"
#include "worker/inventory/client_record.h"

/* Its owner embeds it, and sets the first four members before announcer_start. */
typedef struct {
    const settings_t *settings;
    const pool_t *pool;
    const pace_t *pace;
    changes_t *changes;
    journal_t *journal;
    bool sees_storage; /* some client has a backup, so the storage is not simply unmounted */
} announcer_t;

void announcer_start(announcer_t *announcer);
void announcer_stop(announcer_t *announcer);

void announcer_save(const announcer_t *announcer, const client_record_t *record);

/* Tells of a client that has come or gone, and of its backups once no question is owed. It may make
 * the record owe one. */
void announcer_review(announcer_t *announcer, client_record_t *record, bool is_listed, nanos_t now);

/* Tells of a new verdict, which the time alone can bring. The record must be listed and settled. */
void announcer_judge(announcer_t *announcer, client_record_t *record);
