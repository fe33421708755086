/* All that the inventory knows of one burp client, and what it has yet to ask about it.
 * It asks nothing itself, and is told the answers. */
#pragma once

#include "proto/query.h"
#include "worker/fetch/fetch.h"
#include "worker/inventory/announced.h"
#include "worker/inventory/attempts.h"
#include "worker/inventory/verdict.h"

#define UNASKABLE "burp's monitor can't be asked about this name"

typedef struct client_record client_record_t;
typedef TAILQ_HEAD(record_list, client_record) record_list_t;

/* How soon a client's next question should be asked, from the most pressing. */
typedef enum {
    URGENCY_CHANGED, /* something has happened to it */
    URGENCY_NEW,     /* there is no verdict on it yet, or a caller waits for its history */
    URGENCY_BACKLOG, /* only older backups are left to read */
    URGENCY_NONE,
} urgency_t;

/* All zeroes, unless the last try has failed. */
typedef struct {
    nanos_t until, pause;
} backoff_t;

struct client_record {
    bytes_t name; /* stored behind the struct, with a NUL */
    history_t history;
    attempts_t attempts;
    evidence_t evidence; /* as it was when no question was last owed */
    announced_t announced;

    /* From the list of clients. */
    char *run_status;
    char **labels; /* ends with NULL */
    uint64_t row_hash, backups_hash;

    uint64_t listing_hash;
    char *listing_error; /* why there is no current listing, or NULL */
    char *figures_error; /* why the latest backup's figures are unreadable */
    nanos_t looked_at;   /* when its backups were last listed, or its attempt's log read */
    backoff_t look_retry, figures_retry;
    int64_t wanted_from; /* a caller waits for the backups that ended since then, or else NEVER */

    bool can_be_asked; /* false if the name has a colon */
    bool was_listed;   /* by a c:X */
    bool owes_listing;
    bool look_is_due; /* a verdict doesn't wait for that */
    bool has_evidence;
    bool is_deleting;

    /* The announcer's. */
    nanos_t emptied_at; /* since when it lists none of the backups that it had, or 0 */

    /* The refresher's. */
    bool is_being_asked;
    urgency_t urgency; /* of the queue that it is in */
    TAILQ_ENTRY(client_record) in_queue;

    /* The inventory's. */
    uint64_t seen_in; /* the serial of the last list that had it, or 0 */
    nanos_t seen_at;  /* and when that was */
    size_t failures_unsaved;
    nanos_t unsettled_since; /* 0 unless it owes a question, or waits for the store */
    TAILQ_ENTRY(client_record) in_unsettled;
};

client_record_t *client_record_new(bytes_t name);
void client_record_destroy(client_record_t **record);

/* Takes in its row of `c:`. Returns whether that has changed. */
bool client_record_note_row(client_record_t *record, const json_t *row, changes_t *changes,
                            nanos_t now);

/* Takes in the result of any query that plan_question might give. */
void client_record_learn(client_record_t *record, const query_t *query,
                         const fetch_result_t *result, changes_t *changes, nanos_t now);

/* Takes in figures, whoever has read them. Takes `counters`. */
void client_record_set_figures(client_record_t *record, backup_key_t key, figures_t figures,
                               char *counters, changes_t *changes);

/* Takes what it lacks from the store's record of the same client. */
void client_record_merge(client_record_t *record, client_record_t *stored, changes_t *changes);

/* Whether it is the monitor's own client, with nothing to judge. A host that burpmq runs on may
 * well be backed up under the same name, and then it counts. */
bool client_record_is_only(const client_record_t *record, const char *monitor);

/* Brings `evidence` up to date. */
void client_record_conclude(client_record_t *record);
