#include "worker/inventory/client_record.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "proto/flags.h"
#include "worker/inventory/plan.h"

#define RETRY_LEAST SECONDS(2)
#define RETRY_MOST SECONDS(60)
#define RETRY_MOST_AFTER_ERROR SECONDS(3600) /* each try may cost a child */

client_record_t *client_record_new(bytes_t name)
{
    client_record_t *record = must(calloc(1, sizeof *record + name.size + 1));
    record->name = bytes_store(&(char *){(char *)(record + 1)}, name);
    record->can_be_asked = query_check_client(name, &(problem_t){0});
    record->urgency = URGENCY_NONE;
    record->wanted_from = NEVER;
    return record;
}

static void replace(char **text, const char *with)
{
    free(*text);
    *text = with ? must_copy(bytes_of(with)) : NULL;
}

static void free_labels(client_record_t *record)
{
    for (char **label = record->labels; label && *label; label++)
        free(*label);
    free(record->labels);
}

void client_record_destroy(client_record_t **record_p)
{
    client_record_t *record = *record_p;
    if (!record)
        return;
    history_clear(&record->history);
    attempts_clear(&record->attempts);
    announced_clear(&record->announced);
    free_labels(record);
    free(record->run_status);
    free(record->listing_error);
    free(record->figures_error);
    free(record->evidence.doubt);
    free(record->evidence.failure);
    free(record);
    *record_p = NULL;
}

static void read_labels(client_record_t *record, const json_t *row)
{
    free_labels(record);
    size_t count = 0;
    JSON_FOREACH(label, json_get(row, "labels"))
        count++;
    char **next = record->labels = must(calloc(count + 1, sizeof *next));
    JSON_FOREACH(label, json_get(row, "labels"))
        *next++ = must_copy(label->value);
}

static void note_activity(client_record_t *record, const json_t *row)
{
    if (!attempts_note_activity(&record->attempts, row))
        return;
    record->owes_listing = true;
    record->attempts.owes_log = record->attempts.unfinished.number != 0;
}

static void note_backups(client_record_t *record, const json_t *row, changes_t *changes,
                         nanos_t now)
{
    last_failure_t *failure = &record->attempts.failure;
    bool had_anchor = failure->cause && history_find(&record->history, failure->anchor);
    if (!history_update(&record->history, row, changes))
        attempts_forget_failure(&record->attempts);
    else if (had_anchor &&
             record->history.latest.number) /* though it may have been deleted since */
        failure->confirmed = true;
    attempts_update(&record->attempts, row, &record->history,
                    record->has_evidence ? now : LONG_AGO);
    record->owes_listing = false;
    replace(&record->listing_error, NULL);
}

/* After a restart, most rows show the very backup that was stored last, and need no question. */
static bool confirm_stored(client_record_t *record, const json_t *row)
{
    history_t *history = &record->history;
    const json_t *only = json_first(json_get(row, "backups"));
    backup_key_t key = reply_key(only);
    if (!only || only->next || !backup_is_finished(only) || record->attempts.backing_up ||
        history->count < MIN(key.number, HISTORY_COMPARED + 1U) || !history->count ||
        !backup_key_equal(history->backups[history->count - 1].key, key))
        return false;
    history->latest = key;
    attempts_update(&record->attempts, row, history, LONG_AGO);
    return true;
}

/* The list is all there is on a client whose name no query can hold. */
static void note_unaskable(client_record_t *record, const json_t *row, changes_t *changes,
                           nanos_t now)
{
    note_backups(record, row, changes, now);
    for (past_backup_t *backup; (backup = history_find_any(&record->history, FIGURES_UNREAD));)
        backup->state = FIGURES_UNREADABLE;
    replace(&record->figures_error, UNASKABLE);
    if (record->attempts.unfinished.number)
        attempts_note_no_log(&record->attempts, UNASKABLE, record->history.latest, now);
}

bool client_record_note_row(client_record_t *record, const json_t *row, changes_t *changes,
                            nanos_t now)
{
    uint64_t row_hash = table_hash(row->span);
    if (row_hash == record->row_hash)
        return false;
    bool is_first = !record->run_status;
    record->row_hash = row_hash;
    replace(&record->run_status, json_text(row, "run_status"));
    read_labels(record, row);
    note_activity(record, row);
    record->owes_listing |= record->is_deleting || reply_is_deleting(row);
    record->is_deleting = reply_is_deleting(row);

    const json_t *backups = json_get(row, "backups");
    uint64_t backups_hash = table_hash(backups ? backups->span : (bytes_t){0});
    if (!record->can_be_asked)
        note_unaskable(record, row, changes, now);
    else if (is_first ? !confirm_stored(record, row) : backups_hash != record->backups_hash)
        record->owes_listing = true;
    record->backups_hash = backups_hash;
    return true;
}

static void back_off(backoff_t *backoff, nanos_t most, nanos_t now)
{
    backoff->pause = MIN(MAX(backoff->pause * 2, RETRY_LEAST), most);
    backoff->until = now + backoff->pause;
}

static void learn_listing(client_record_t *record, const fetch_result_t *result, changes_t *changes,
                          nanos_t now)
{
    if (result->status != STATUS_OK) {
        record->owes_listing = false;
        replace(&record->listing_error, result->text);
        back_off(&record->look_retry, RETRY_MOST, now);
        return;
    }
    if (record->listing_error)
        record->look_retry = (backoff_t){0};
    uint64_t hash = table_hash(blob_bytes(result->reply));
    bool is_news = hash != record->listing_hash || record->owes_listing || record->listing_error;
    record->was_listed = true;
    record->listing_hash = hash;
    if (!is_news)
        return;
    json_t *json = json_parse(blob_bytes(result->reply));
    note_activity(record, reply_row(json));
    note_backups(record, reply_row(json), changes, now);
    json_destroy(&json);
}

static change_t backup_change(const past_backup_t *backup, char *counters)
{
    return (change_t){PUT_BACKUP, .key = backup->key, .figures = backup->figures,
                      .resumed = backup->resumed, .counters = counters};
}

void client_record_set_figures(client_record_t *record, backup_key_t key, figures_t figures,
                               char *counters, changes_t *changes)
{
    past_backup_t *backup = history_find(&record->history, key);
    if (!backup) {
        free(counters);
        return;
    }
    backup->figures = figures;
    backup->state = FIGURES_STORED;
    changes_add(changes, record->name, backup_change(backup, counters));
}

static void learn_figures(client_record_t *record, past_backup_t *backup,
                          const fetch_result_t *result, changes_t *changes, nanos_t now)
{
    char *counters = NULL;
    backup_stats_t stats = {0};
    if (result->status == STATUS_OK)
        stats = backup_stats_read(blob_bytes(result->reply), &counters);
    if (stats.whole && stats.timestamp == backup->key.timestamp) {
        client_record_set_figures(record, backup->key, stats.figures, counters, changes);
        return;
    }
    free(counters);
    record->owes_listing |= stats.whole || result->status == STATUS_NOT_FOUND;
    if (backup_has_figures(backup)) { /* only the store lacked them, and it can do without */
        backup->state = FIGURES_STORED;
        return;
    }
    if (backup->state == FIGURES_UNREAD)
        record->figures_retry = (backoff_t){0};
    backup->state = FIGURES_UNREADABLE;
    bool is_harmless = result->status == STATUS_OK;
    if (backup == history_latest(&record->history))
        replace(&record->figures_error, is_harmless ? "it is empty or cut short" : result->text);
    back_off(&record->figures_retry, is_harmless ? RETRY_MOST : RETRY_MOST_AFTER_ERROR, now);
}

static void learn_resumption(client_record_t *record, past_backup_t *backup, const json_t *reply,
                             changes_t *changes)
{
    blob_t *log = backup_log_text(reply_backup(reply));
    backup->resumed = backup_log_was_resumed(blob_bytes(log)) ? RESUMED_YES : RESUMED_NO;
    blob_release(&log);
    if (reply && backup->state == FIGURES_STORED)
        changes_add(changes, record->name, backup_change(backup, NULL));
}

static void learn_attempt(client_record_t *record, const json_t *reply,
                          const fetch_result_t *result, nanos_t now)
{
    attempts_t *attempts = &record->attempts;
    const json_t *backup = reply_backup(reply);
    if (!reply && result->status != STATUS_NOT_FOUND) {
        attempts_note_no_log(attempts, result->text, record->history.latest, now);
        back_off(&record->look_retry, RETRY_MOST_AFTER_ERROR, now);
    } else if (backup_is_finished(backup) ||
               !backup_key_equal(reply_key(backup), attempts->unfinished)) {
        attempts->owes_log = false;
        record->owes_listing = true;
    } else {
        record->look_retry = (backoff_t){0};
        attempts_note_log(attempts, reply_row(reply), record->history.latest, now);
    }
}

void client_record_learn(client_record_t *record, const query_t *query,
                         const fetch_result_t *result, changes_t *changes, nanos_t now)
{
    past_backup_t *backup = history_find_number(&record->history, query->backup);
    if (bytes_are(query->log, "backup_stats")) {
        if (backup)
            learn_figures(record, backup, result, changes, now);
        return;
    }
    if (query->kind == QUERY_LOG || !plan_watches_log(record)) {
        record->look_is_due = false;
        record->looked_at = now;
    }
    if (query->kind == QUERY_CLIENT) {
        learn_listing(record, result, changes, now);
    } else {
        json_t *json = result->reply ? json_parse(blob_bytes(result->reply)) : NULL;
        if (query->backup == record->attempts.unfinished.number)
            learn_attempt(record, json, result, now);
        if (backup_may_be_resumed(backup))
            learn_resumption(record, backup, json, changes);
        json_destroy(&json);
    }
}

static void merge_history(client_record_t *record, history_t *stored, changes_t *changes)
{
    if (!record->history.count) {
        history_clear(&record->history);
        record->history = *stored;
        *stored = (history_t){0};
    }
    for (const past_backup_t *old = stored->backups; old && old < stored->backups + stored->count;
         old++) {
        past_backup_t *backup = history_find(&record->history, old->key);
        if (backup)
            *backup = (past_backup_t){old->key, old->figures, FIGURES_STORED, old->resumed,
                                      backup->listed};
        else
            changes_add(changes, record->name, (change_t){DROP_BACKUP, .key = old->key});
    }
}

void client_record_merge(client_record_t *record, client_record_t *stored, changes_t *changes)
{
    merge_history(record, &stored->history, changes);
    if (record->attempts.failure.cause || !stored->attempts.failure.cause)
        return;
    record->attempts.failure = stored->attempts.failure;
    record->attempts.failure_changed = true; /* the file that it came from may be damaged */
    stored->attempts.failure = (last_failure_t){0};
    record->owes_listing |= record->run_status && record->can_be_asked;
}

bool client_record_is_only(const client_record_t *record, const char *monitor)
{
    return bytes_are(record->name, monitor) && !record->history.count &&
           !record->attempts.unfinished.number && !attempts_have_failed(&record->attempts);
}

static char *doubt_about(const client_record_t *record, const past_backup_t *latest)
{
    if (record->listing_error)
        return must_format("cannot list its backups: %s", record->listing_error);
    if (!latest || backup_has_figures(latest))
        return NULL;
    if (latest->state == FIGURES_ABSENT)
        return must_format("its backup has no backup_stats");
    return must_format("cannot read its backup_stats: %s",
                       record->figures_error ? record->figures_error : "burp failed to give it");
}

void client_record_conclude(client_record_t *record)
{
    const attempts_t *attempts = &record->attempts;
    evidence_t *evidence = &record->evidence;
    free(evidence->doubt);
    free(evidence->failure);
    record->has_evidence = true;
    *evidence = evidence_of(&record->history);
    evidence->listed = !record->listing_error;
    evidence->running = attempts->unfinished.number != 0;
    evidence->doubt = doubt_about(record, history_latest(&record->history));
    if (attempts_have_failed(attempts))
        evidence->failure = must_format("%s", attempts->failure.cause);
}
