/* One client's finished backups, with their figures.
 *
 * It may hold more than burp lists: a few pruned backups to compare the latest with, and all that
 * was stored, for as long as burp lists none at all. So only `latest` says what there is now. */
#pragma once

#include "worker/inventory/changes.h"

/* The latest backup is compared with this many before it. */
enum { HISTORY_COMPARED = 5 };

typedef enum {
    FIGURES_ABSENT, /* burp lists no backup_stats */
    FIGURES_UNREAD,
    FIGURES_UNREADABLE,
    FIGURES_DUE, /* they were unreadable, and it is time to try again */
    FIGURES_READ,
    FIGURES_STORED, /* they have been read, and the store has them with their counters */
} figures_state_t;

typedef struct {
    backup_key_t key;
    figures_t figures; /* from FIGURES_READ on */
    figures_state_t state;
    resumed_t resumed;
    bool listed; /* in the last reply to c:X */
} past_backup_t;

/* All zeroes is empty. */
typedef struct {
    past_backup_t *backups; /* by number */
    size_t count;
    backup_key_t latest; /* the newest that burp lists. If there is one, it is the last of these */
} history_t;

void history_clear(history_t *history);

past_backup_t *history_find(const history_t *history, backup_key_t key);
past_backup_t *history_find_number(const history_t *history, uint32_t number);
past_backup_t *history_latest(const history_t *history);

/* Adds a backup whose number is above those that it has. */
void history_append(history_t *history, past_backup_t backup);

/* Takes in a client's row from c:X, and adds what that deletes to `changes`. Returns false if the
 * backups that it had were another server's, or of an earlier life of this client. */
bool history_update(history_t *history, const json_t *row, changes_t *changes);

/* The oldest backup in that state among the latest and those that it is compared with, or NULL. */
past_backup_t *history_find_recent(const history_t *history, figures_state_t state);

/* The newest backup in that state, or NULL. */
past_backup_t *history_find_any(const history_t *history, figures_state_t state);

/* What the backups before the latest usually held. Each is -1 if there is nothing to go by. */
typedef struct {
    int64_t files, bytes;
} usual_t;

usual_t history_usual(const history_t *history);

static inline bool backup_has_figures(const past_backup_t *backup)
{
    return backup && backup->state >= FIGURES_READ;
}

/* Whether only its log can tell when it ended: its stats began long after its timestamp. */
bool backup_may_be_resumed(const past_backup_t *backup);
int64_t backup_ended(const past_backup_t *backup);
