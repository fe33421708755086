/* One client's unfinished backup, and its last failure.
 *
 * burp deletes a failed attempt when the client next calls, and with it the only log. So the log is
 * read while the attempt is listed, and the failure is remembered from then on. */
#pragma once

#include "base/clock.h"
#include "worker/burp/backup_log.h"
#include "worker/inventory/history.h"

enum { FAILURE_LOG_MAX = 1 << 20 };

typedef struct {
    backup_key_t key; /* the timestamp is 0 if burp never listed it */
    char *cause;      /* NULL if there is no failure */
    blob_t *log;      /* until the store has it */
    bool mended;      /* a later backup has succeeded */

    /* The client's latest backup. A stored failure is believed only once burp lists that too. */
    backup_key_t anchor;
    bool confirmed;
    int64_t resumes; /* as in log_attempt_t. It is not stored */
} last_failure_t;

/* A failure that the journal has yet to hear of. */
typedef struct {
    backup_key_t key;
    log_attempt_t attempt;
    char *cause;
} untold_failure_t;

/* All zeroes is none. */
typedef struct {
    backup_key_t unfinished;
    log_attempt_t current;
    nanos_t appeared_at; /* or was resumed. LONG_AGO if it was there at the first look */
    blob_t *log;         /* as last read, while it has not failed */
    uint64_t log_hash;
    bool log_is_large;
    bool owes_log;

    bool backing_up;
    uint32_t announced; /* the number of the backup that burp has said it is making */
    uint32_t highest;   /* and the highest that it has listed meanwhile */

    last_failure_t failure;
    bool failure_changed; /* for the owner to clear, when it has the failure stored */
    untold_failure_t *untold;
    size_t untold_count;
} attempts_t;

void attempts_clear(attempts_t *attempts);
void attempts_forget_failure(attempts_t *attempts);
void attempts_forget_untold(attempts_t *attempts);

/* Whether there is a failure that no later backup has made good. */
bool attempts_have_failed(const attempts_t *attempts);

/* Whether there is an unfinished backup that is not yet known to have failed. */
bool attempts_are_open(const attempts_t *attempts);

/* Takes in what any reply's row says that the client is doing. Returns whether that has changed. */
bool attempts_note_activity(attempts_t *attempts, const json_t *row);

/* Takes in a row that lists the client's backups, once `history` has it. */
void attempts_update(attempts_t *attempts, const json_t *row, const history_t *history,
                     nanos_t appeared_at);

/* Takes in the log of the unfinished backup, from its row in a reply, or why it can't be read. */
void attempts_note_log(attempts_t *attempts, const json_t *row, backup_key_t latest, nanos_t now);
void attempts_note_no_log(attempts_t *attempts, const char *reason, backup_key_t latest,
                          nanos_t now);
