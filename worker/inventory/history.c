#include "worker/inventory/history.h"

#include "base/runtime/alloc.h"
#include "proto/flags.h"

enum { LATE_START = 600 }; /* seconds */

void history_clear(history_t *history)
{
    free(history->backups);
    *history = (history_t){0};
}

past_backup_t *history_find_number(const history_t *history, uint32_t number)
{
    past_backup_t wanted = {.key.number = number};
    return history->count ? bsearch(&wanted, history->backups, history->count, sizeof wanted,
                                    backup_key_compare)
                          : NULL;
}

past_backup_t *history_find(const history_t *history, backup_key_t key)
{
    past_backup_t *backup = history_find_number(history, key.number);
    return backup && backup_key_equal(backup->key, key) ? backup : NULL;
}

past_backup_t *history_latest(const history_t *history)
{
    return history->latest.number ? &history->backups[history->count - 1] : NULL;
}

void history_append(history_t *history, past_backup_t backup)
{
    history->backups = must_grow(history->backups, history->count, sizeof backup);
    history->backups[history->count++] = backup;
}

/* A copied directory can give two backups one number. The later one is kept. */
static void sort(history_t *history)
{
    if (!history->count)
        return;
    qsort(history->backups, history->count, sizeof(past_backup_t), backup_key_compare);
    past_backup_t *last = history->backups, *end = last + history->count;
    for (const past_backup_t *next = last + 1; next < end; next++) {
        if (next->key.number != last->key.number)
            *++last = *next;
        else if (next->key.timestamp > last->key.timestamp)
            *last = *next;
    }
    history->count = (size_t)(last + 1 - history->backups);
}

/* The row's finished backups, with what `known` has on each. */
static history_t read_row(const json_t *row, const history_t *known, bool *overlaps)
{
    history_t history = {0};
    JSON_FOREACH(item, json_get(row, "backups")) {
        past_backup_t backup = {reply_key(item)};
        if (!backup.key.number || !backup_is_finished(item))
            continue;
        const past_backup_t *old = history_find(known, backup.key);
        *overlaps |= old != NULL;
        if (old && old->state != FIGURES_ABSENT)
            backup = *old;
        else
            backup.state = reply_has_stats(item) ? FIGURES_UNREAD : FIGURES_ABSENT;
        backup.listed = true;
        history_append(&history, backup);
    }
    sort(&history);
    if (history.count)
        history.latest = history.backups[history.count - 1].key;
    return history;
}

bool history_update(history_t *history, const json_t *row, changes_t *changes)
{
    bool overlaps = false;
    history_t fresh = read_row(row, history, &overlaps);
    if (!fresh.count) { /* the storage may only be unmounted */
        history->latest = (backup_key_t){0};
        return true;
    }
    /* With keep = 1, each backup takes the place of the one before. */
    backup_key_t last = history->count ? history->backups[history->count - 1].key : fresh.latest;
    bool follows = fresh.latest.number > last.number &&
                   fresh.latest.number - last.number <= HISTORY_COMPARED &&
                   fresh.latest.timestamp >= last.timestamp;
    bool is_same_client = overlaps || follows || !history->count;

    history_t kept = {0};
    size_t newer = 0;
    for (size_t i = history->count; i--;) {
        past_backup_t old = history->backups[i];
        bool precedes = old.key.number < fresh.latest.number;
        newer += precedes;
        if (history_find(&fresh, old.key) || !backup_has_figures(&old))
            continue;
        old.listed = false;
        if (is_same_client && precedes && newer <= HISTORY_COMPARED &&
            !history_find_number(&fresh, old.key.number))
            history_append(&kept, old);
        else
            changes_add(changes, bytes_of(json_text(row, "name")),
                        (change_t){DROP_BACKUP, .key = old.key});
    }
    for (size_t i = 0; i < kept.count; i++)
        history_append(&fresh, kept.backups[i]);
    sort(&fresh);
    history_clear(&kept);
    history_clear(history);
    *history = fresh;
    return is_same_client;
}

static size_t first_compared(const history_t *history)
{
    return history->count - MIN(history->count, (size_t)HISTORY_COMPARED + 1);
}

past_backup_t *history_find_recent(const history_t *history, figures_state_t state)
{
    for (size_t i = first_compared(history); history->latest.number && i < history->count; i++)
        if (history->backups[i].state == state && history->backups[i].listed)
            return &history->backups[i];
    return NULL;
}

past_backup_t *history_find_any(const history_t *history, figures_state_t state)
{
    for (size_t i = history->count; history->latest.number && i--;)
        if (history->backups[i].state == state && history->backups[i].listed)
            return &history->backups[i];
    return NULL;
}

typedef struct {
    int64_t largest, second;
} top_t;

static void rank(top_t *top, int64_t value)
{
    top->second = MAX(top->second, MIN(top->largest, value));
    top->largest = MAX(top->largest, value);
}

/* It is the largest, so that a few small backups don't make small usual. With enough backups to go
 * by, it is the second largest, so that one very large backup doesn't make large usual. */
usual_t history_usual(const history_t *history)
{
    top_t files = {-1, -1}, bytes = {-1, -1};
    size_t compared = 0;
    for (size_t i = first_compared(history); i + 1 < history->count; i++) {
        if (!backup_has_figures(&history->backups[i]))
            continue;
        rank(&files, history->backups[i].figures.files);
        rank(&bytes, history->backups[i].figures.bytes);
        compared++;
    }
    return compared < HISTORY_COMPARED - 1 ? (usual_t){files.largest, bytes.largest}
                                           : (usual_t){files.second, bytes.second};
}

bool backup_may_be_resumed(const past_backup_t *backup)
{
    return backup_has_figures(backup) && backup->resumed == RESUMED_UNKNOWN &&
           backup->figures.started > backup->key.timestamp + LATE_START;
}

/* Where the timestamp and the stats disagree for no known reason, the timestamp is believed. */
int64_t backup_ended(const past_backup_t *backup)
{
    if (!backup_has_figures(backup))
        return backup->key.timestamp;
    if (backup->resumed == RESUMED_YES)
        return MAX(backup->figures.ended, backup->key.timestamp);
    return backup->key.timestamp + MAX(figures_seconds(&backup->figures), 0);
}
