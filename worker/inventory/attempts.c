#include "worker/inventory/attempts.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "proto/flags.h"

enum {
    START_SECONDS = 30,    /* for burp to report that a backup is running */
    LARGE_LOG = 256 << 10, /* too costly to read at every poll */
};

void attempts_forget_failure(attempts_t *attempts)
{
    attempts->failure_changed |= attempts->failure.cause != NULL;
    free(attempts->failure.cause);
    blob_release(&attempts->failure.log);
    attempts->failure = (last_failure_t){0};
}

void attempts_forget_untold(attempts_t *attempts)
{
    while (attempts->untold_count)
        free(attempts->untold[--attempts->untold_count].cause);
    free(attempts->untold);
    attempts->untold = NULL;
}

void attempts_clear(attempts_t *attempts)
{
    attempts_forget_untold(attempts);
    attempts_forget_failure(attempts);
    blob_release(&attempts->log);
}

bool attempts_have_failed(const attempts_t *attempts)
{
    return attempts->failure.confirmed && !attempts->failure.mended;
}

static bool is_recorded(const attempts_t *attempts)
{
    return attempts->failure.confirmed && attempts->failure.resumes >= attempts->current.resumes &&
           backup_key_equal(attempts->failure.key, attempts->unfinished);
}

bool attempts_are_open(const attempts_t *attempts)
{
    return attempts->unfinished.number && !is_recorded(attempts);
}

/* Takes `cause`. */
static void fail(attempts_t *attempts, backup_key_t key, char *cause, backup_key_t latest)
{
    log_attempt_t attempt = key.timestamp ? attempts->current : (log_attempt_t){0};
    attempts->untold =
        must_grow(attempts->untold, attempts->untold_count, sizeof(untold_failure_t));
    attempts->untold[attempts->untold_count++] =
        (untold_failure_t){key, attempt, must_format("%s", cause)};
    attempts_forget_failure(attempts);
    blob_t *log = attempts->log ? attempts->log : blob_of(bytes_of(""));
    attempts->failure = (last_failure_t){
        key, cause, log, .anchor = latest, .confirmed = true, .resumes = attempt.resumes};
    attempts->failure_changed = true;
    attempts->log = NULL;
}

bool attempts_note_activity(attempts_t *attempts, const json_t *row)
{
    bool was_backing_up = attempts->backing_up;
    attempts->backing_up = client_is_backing_up(row);
    attempts->announced = MAX(attempts->announced, reply_announced(row));
    return attempts->backing_up != was_backing_up;
}

/* Whether the row has a good backup that is this attempt, or came after it. */
static bool has_succeeded(const json_t *row, backup_key_t attempt, backup_key_t anchor)
{
    JSON_FOREACH(backup, json_get(row, "backups")) {
        backup_key_t key = reply_key(backup);
        bool is_later = key.number >= attempt.number ||
                        (attempt.timestamp && key.timestamp > attempt.timestamp);
        /* Without an anchor, it may be an old backup on storage that has been mounted again. */
        bool is_new = anchor.number ? key.number > anchor.number || key.timestamp > anchor.timestamp
                                    : key.timestamp >= attempt.timestamp;
        if (backup_has_succeeded(backup) && is_later && is_new)
            return true;
    }
    return false;
}

static void review_failure(attempts_t *attempts, const json_t *row, const history_t *history)
{
    last_failure_t *failure = &attempts->failure;
    if (!failure->cause)
        return;
    failure->confirmed |= !failure->anchor.number ||
                          (history->latest.number && history_find(history, failure->anchor));
    if (!history->latest.number)
        return;
    if (!failure->confirmed) {
        attempts_forget_failure(attempts);
    } else if (!backup_key_equal(failure->anchor, history->latest)) {
        failure->mended |= has_succeeded(row, failure->key, failure->anchor);
        if (failure->mended || history->latest.number < failure->key.number) {
            failure->anchor = history->latest;
            attempts->failure_changed = true;
        }
    }
}

/* While it is being deleted, the attempt itself can be the history's latest. */
static void note_deletion(attempts_t *attempts, backup_key_t key, const json_t *row,
                          const history_t *history)
{
    if (has_succeeded(row, key, (backup_key_t){0}))
        return;
    backup_key_t anchor = history->latest;
    if (backup_key_equal(anchor, key))
        anchor = history->count > 1 ? history->backups[history->count - 2].key : (backup_key_t){0};
    fail(attempts, key, must_format("burp deleted the attempt before its end could be read"),
         anchor);
}

void attempts_update(attempts_t *attempts, const json_t *row, const history_t *history,
                     nanos_t appeared_at)
{
    review_failure(attempts, row, history);
    backup_key_t unfinished = {0};
    JSON_FOREACH(backup, json_get(row, "backups")) {
        attempts->highest = MAX(attempts->highest, reply_key(backup).number);
        if (!backup_is_finished(backup))
            unfinished = reply_key(backup);
    }
    if (!backup_key_equal(unfinished, attempts->unfinished)) {
        if (attempts_are_open(attempts))
            note_deletion(attempts, attempts->unfinished, row, history);
        blob_release(&attempts->log);
        attempts->unfinished = unfinished;
        attempts->current = (log_attempt_t){0};
        attempts->appeared_at = appeared_at;
        attempts->log_hash = 0;
        attempts->log_is_large = false;
        attempts->owes_log = unfinished.number != 0;
    }
    if (attempts->backing_up)
        return;
    if (attempts->announced > attempts->highest && !attempts_have_failed(attempts))
        note_deletion(attempts, (backup_key_t){attempts->announced}, row, history);
    attempts->announced = attempts->highest = 0;
}

/* A backup is listed from the disk at once, but its client is idle until burp's server speaks. The
 * server's clock may be wrong, so ours counts too. */
static bool may_be_running(const attempts_t *attempts, nanos_t now)
{
    int64_t age = time(NULL) - attempts->unfinished.timestamp;
    return attempts->backing_up || now < attempts->appeared_at + SECONDS(6) ||
           (age > -START_SECONDS && age < START_SECONDS);
}

void attempts_note_log(attempts_t *attempts, const json_t *row, backup_key_t latest, nanos_t now)
{
    blob_t *whole = backup_log_text(json_first(json_get(row, "backups")));
    bytes_t log = blob_bytes(whole);
    uint64_t hash = table_hash(log);
    bool has_grown = hash != attempts->log_hash;
    log_attempt_t current = backup_log_attempt(log);
    if (attempts->log_hash && current.resumes > attempts->current.resumes)
        attempts->appeared_at = now;
    attempts->current = current;
    attempts->log_hash = hash;
    attempts->log_is_large = log.size > LARGE_LOG;
    attempts->owes_log = false;
    if (has_grown) {
        blob_release(&attempts->log);
        attempts->log = backup_log_shorten(log, FAILURE_LOG_MAX);
    }
    /* Without a word in the log, a second failure takes two looks: it may be about to resume. */
    bool has_stopped = !may_be_running(attempts, now) && !client_is_backing_up(row) &&
                       !(has_grown && is_recorded(attempts));
    if (attempts->log && (has_stopped || backup_log_has_failed(log)))
        fail(attempts, attempts->unfinished, backup_log_cause(log), latest);
    blob_release(&whole);
}

void attempts_note_no_log(attempts_t *attempts, const char *reason, backup_key_t latest,
                          nanos_t now)
{
    attempts->owes_log = false;
    if (!may_be_running(attempts, now) && !is_recorded(attempts))
        fail(attempts, attempts->unfinished, must_format("Cannot read its log: %s", reason),
             latest);
}
