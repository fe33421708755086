#include "worker/inventory/inventory.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "worker/inventory/announcer.h"
#include "worker/inventory/plan.h"
#include "worker/inventory/refresher.h"

/* A client can drop off the list by mistake, so its record is kept for a while. */
#define FORGET_AFTER SECONDS(24 * 3600)

/* While the store can't take them, logs have this much memory, and further ones are cut short. */
enum { UNSAVED_LOGS_MAX = 32 << 20, SHORT_LOG = 4 << 10 };

struct inventory {
    refresher_t *refresher;
    disk_t *disk;
    announcer_t announcer;
    zhashx_t *records; /* by name */
    bool is_loaded;

    client_record_t **listed; /* in order of name */
    size_t listed_count;
    uint64_t serial; /* of that list */
    nanos_t listed_at;
    bool is_paused; /* burp is down */

    record_list_t unsettled; /* from the one that has been so longest */
    waitlist_t waitlist;
    bool has_news; /* for those who wait */
    size_t unsaved_logs;
};

static bool is_listed(const inventory_t *inventory, const client_record_t *record)
{
    return record && record->seen_in && record->seen_in == inventory->serial;
}

static client_record_t *find(const inventory_t *inventory, bytes_t name)
{
    return zhashx_lookup(inventory->records, &name);
}

static client_record_t *find_or_add(inventory_t *inventory, bytes_t name, nanos_t now)
{
    client_record_t *record = find(inventory, name);
    if (!record) {
        record = client_record_new(name);
        record->seen_at = now;
        zhashx_insert(inventory->records, &record->name, record);
    }
    return record;
}

#define RECORDS_FOREACH(record, inventory)                                       \
    for (client_record_t *record = zhashx_first((inventory)->records); (record); \
         (record) = zhashx_next((inventory)->records))

static void save_failure(inventory_t *inventory, client_record_t *record)
{
    const last_failure_t *failure = &record->attempts.failure;
    change_t change = {DROP_FAILURE};
    if (failure->cause) {
        change = (change_t){PUT_FAILURE,
                            .key = failure->key,
                            .anchor = failure->anchor,
                            .mended = failure->mended,
                            .cause = must_format("%s", failure->cause),
                            .log = failure->log ? blob_share(failure->log) : NULL};
        record->failures_unsaved++;
    }
    changes_add(disk_changes(inventory->disk), record->name, change);
    record->attempts.failure_changed = false;
}

static void plan(inventory_t *inventory, client_record_t *record)
{
    if (record->wanted_from != NEVER && !plan_lacks_history(record, record->wanted_from)) {
        record->wanted_from = NEVER;
        inventory->has_news = true;
    }
    bool storing = disk_is_writable(inventory->disk);
    refresher_place(inventory->refresher, record,
                    is_listed(inventory, record) ? plan_question(record, storing, &(query_t){0})
                                                 : URGENCY_NONE);
}

/* Call it after anything about the record has changed. */
static void review(inventory_t *inventory, client_record_t *record, nanos_t now)
{
    if (record->attempts.failure_changed)
        save_failure(inventory, record);
    bool listed = is_listed(inventory, record);
    if (inventory->serial)
        announcer_review(&inventory->announcer, record, listed, now);
    plan(inventory, record);

    bool settled = !listed || !(plan_owes_question(record) || record->failures_unsaved);
    if (!settled && !record->unsettled_since) {
        record->unsettled_since = now;
        TAILQ_INSERT_TAIL(&inventory->unsettled, record, in_unsettled);
    } else if (settled && record->unsettled_since) {
        record->unsettled_since = 0;
        TAILQ_REMOVE(&inventory->unsettled, record, in_unsettled);
        inventory->has_news = true;
    }
    if (settled && listed) {
        client_record_conclude(record);
        announcer_judge(&inventory->announcer, record);
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(client_record_t *const *)a)->name.data,
                  (*(client_record_t *const *)b)->name.data);
}

static void take_list(inventory_t *inventory, const json_t *list, nanos_t now)
{
    client_record_t **former = inventory->listed;
    size_t former_count = inventory->listed_count;
    inventory->listed = NULL;
    inventory->listed_count = 0;
    inventory->serial++;
    JSON_FOREACH(row, json_get(list, "clients")) {
        client_record_t *record = find_or_add(inventory, bytes_of(json_text(row, "name")), now);
        if (is_listed(inventory, record))
            continue;
        bool is_back = record->seen_in && record->seen_in + 1 < inventory->serial;
        record->seen_in = inventory->serial;
        inventory->listed =
            must_grow(inventory->listed, inventory->listed_count, sizeof(client_record_t *));
        inventory->listed[inventory->listed_count++] = record;
        if (client_record_note_row(record, row, disk_changes(inventory->disk), now) || is_back)
            review(inventory, record, now);
    }
    if (inventory->listed_count)
        qsort(inventory->listed, inventory->listed_count, sizeof(client_record_t *), by_name);
    for (size_t i = 0; i < former_count; i++) {
        former[i]->seen_at = now;
        if (!is_listed(inventory, former[i]))
            review(inventory, former[i], now);
    }
    free(former);
    if (inventory->serial == 1) /* some may have been removed while the worker was stopped */
        RECORDS_FOREACH(record, inventory)
            if (!is_listed(inventory, record))
                review(inventory, record, now);
}

static bool on_listed(void *arg, const json_t *news, nanos_t asked_at, nanos_t now)
{
    inventory_t *inventory = arg;
    if (!inventory->is_loaded)
        return false;
    /* A gap comes before what was missed in it. A journal's first list is no news. */
    journal_t *journal = inventory->announcer.journal;
    const pace_t *pace = inventory->announcer.pace;
    bool is_first = !journal_head(journal)->began;
    if (news && is_first)
        take_list(inventory, news, now);
    journal_note_list(journal, pace->stale + pace->poll, now);
    if (news && !is_first)
        take_list(inventory, news, now);
    inventory->listed_at = asked_at;
    inventory->is_paused = false;
    inventory->has_news = true;
    return true;
}

static void on_answered(void *arg, client_record_t *record, const query_t *query,
                        const fetch_result_t *result, nanos_t now)
{
    inventory_t *inventory = arg;
    if (result->status != STATUS_UNAVAILABLE)
        client_record_learn(record, query, result, disk_changes(inventory->disk), now);
    review(inventory, record, now);
    if (result->status == STATUS_UNAVAILABLE) {
        inventory->is_paused = true;
        inventory->listed_at = LONG_AGO;
        inventory->has_news = true;
    }
}

static void on_reread(void *arg, bytes_t burp_client, const fetch_result_t *result, nanos_t now)
{
    client_record_t *record = find(arg, burp_client);
    if (is_listed(arg, record))
        on_answered(arg, record, &(query_t){QUERY_CLIENT, burp_client}, result, now);
}

static void forget(inventory_t *inventory, client_record_t *record)
{
    changes_t *changes = disk_changes(inventory->disk);
    for (size_t i = 0; i < record->history.count; i++)
        changes_add(changes, record->name,
                    (change_t){DROP_BACKUP, .key = record->history.backups[i].key});
    if (record->attempts.failure.cause)
        changes_add(changes, record->name, (change_t){DROP_FAILURE});
    changes_add(changes, record->name, (change_t){DROP_ANNOUNCED});
    zhashx_delete(inventory->records, &record->name);
    client_record_destroy(&record);
}

/* Time alone can make a look due, a backup overdue, or an empty client believable. */
static void age(inventory_t *inventory, client_record_t *record, nanos_t now)
{
    const pace_t *pace = inventory->announcer.pace;
    if (plan_check_due(record, pace, now) || record->emptied_at)
        review(inventory, record, now);
    else if (!record->unsettled_since && now < inventory->listed_at + pace->stale)
        announcer_judge(&inventory->announcer, record);
}

static void on_beat(void *arg, nanos_t now)
{
    inventory_t *inventory = arg;
    client_record_t *gone = NULL;
    bool sees_storage = false;
    inventory->unsaved_logs = 0;
    RECORDS_FOREACH(record, inventory) {
        const blob_t *log = record->attempts.failure.log;
        inventory->unsaved_logs += log ? log->size : 0;
        if (is_listed(inventory, record)) {
            sees_storage |= record->history.latest.number != 0;
            age(inventory, record, now);
        } else if (inventory->serial && !record->is_being_asked &&
                   now >= record->seen_at + FORGET_AFTER) {
            gone = record;
        }
    }
    inventory->announcer.sees_storage = sees_storage;
    if (gone)
        forget(inventory, gone);
}

/* Whatever was changed while the store could not be written is written now, or read again. */
static void on_opened(void *arg, records_t *stored, nanos_t now)
{
    inventory_t *inventory = arg;
    if (!inventory->is_loaded || disk_is_writable(inventory->disk))
        journal_open(inventory->announcer.journal, &stored->head);
    RECORDS_FOREACH(record, inventory) {
        if (record->announced.is_listed || record->announced.moved_on)
            announcer_save(&inventory->announcer, record);
        for (size_t i = 0; i < record->history.count; i++)
            if (record->history.backups[i].state == FIGURES_STORED)
                record->history.backups[i].state = FIGURES_READ;
        record->attempts.failure_changed |= record->attempts.failure.cause != NULL;
    }
    for (size_t i = 0; i < stored->count; i++) {
        client_record_t *old = stored->items[i], *record = find_or_add(inventory, old->name, now);
        client_record_merge(record, old, disk_changes(inventory->disk));
        bool has_spoken = old->announced.is_listed || old->announced.moved_on;
        if (has_spoken && stored->head.began && !inventory->is_loaded) {
            record->announced = old->announced;
            old->announced = (announced_t){0};
        }
    }
    RECORDS_FOREACH(record, inventory)
        review(inventory, record, now);
    inventory->is_loaded = inventory->has_news = true;
}

static void on_written(void *arg, const change_t *change, bool ok, nanos_t now)
{
    inventory_t *inventory = arg;
    client_record_t *record = find(inventory, bytes_of(change->burp_client));
    if (!record)
        return;
    blob_t **log = &record->attempts.failure.log;
    if (*log && *log == change->log && (ok || inventory->unsaved_logs > UNSAVED_LOGS_MAX)) {
        blob_release(log);
        *log = ok ? NULL : backup_log_shorten(blob_bytes(change->log), SHORT_LOG);
    }
    inventory->unsaved_logs += *log ? (*log)->size : 0;
    record->failures_unsaved -= record->failures_unsaved > 0;
    review(inventory, record, now);
}

static void on_published(void *arg, int64_t serial, bool ok, nanos_t now)
{
    journal_publish(((inventory_t *)arg)->announcer.journal, serial, ok, now);
}

inventory_t *inventory_new(context_t *context, const pool_t *pool, fetcher_t *fetcher,
                           client_list_t *client_list, nanos_t now)
{
    inventory_t *inventory = NEW(inventory_t);
    *inventory = (inventory_t){
        .refresher = refresher_new(fetcher, on_answered, inventory, now),
        .disk =
            disk_new(context, (disk_handlers_t){on_opened, on_written, on_published, inventory}),
        .records = table_by_bytes(),
        .listed_at = LONG_AGO,
    };
    inventory->announcer = (announcer_t){context->settings, pool, client_list_pace(client_list),
                                         disk_changes(inventory->disk)};
    announcer_start(&inventory->announcer);
    TAILQ_INIT(&inventory->unsettled);
    TAILQ_INIT(&inventory->waitlist);
    client_list_set_observer(client_list,
                             (list_observer_t){on_listed, on_reread, on_beat, inventory});
    return inventory;
}

void inventory_destroy(inventory_t **inventory_p)
{
    inventory_t *inventory = *inventory_p;
    if (!inventory)
        return;
    refresher_destroy(&inventory->refresher);
    announcer_stop(&inventory->announcer);
    disk_destroy(&inventory->disk);
    RECORDS_FOREACH(record, inventory)
        client_record_destroy(&(client_record_t *){record});
    zhashx_destroy(&inventory->records);
    free(inventory->listed);
    free(inventory);
    *inventory_p = NULL;
}

void inventory_dispatch(inventory_t *inventory, nanos_t now)
{
    const announcer_t *announcer = &inventory->announcer;
    nanos_t unconfirmed = journal_unconfirmed_list(announcer->journal);
    if (unconfirmed != NEVER && inventory_has_settled(inventory, unconfirmed))
        journal_confirm_list(announcer->journal, now);
    if (inventory->is_loaded && pool_is_down(announcer->pool, now))
        journal_note_outage(announcer->journal, pool_problem(announcer->pool));
    disk_dispatch(inventory->disk, now);
    if (inventory->has_news) {
        inventory->has_news = false;
        waitlist_wake(&inventory->waitlist, STATUS_OK, "", now);
    }
    if (!inventory->is_paused)
        refresher_dispatch(inventory->refresher, !TAILQ_EMPTY(&inventory->waitlist),
                           disk_is_writable(inventory->disk), now);
}

bool inventory_is_loaded(const inventory_t *inventory)
{
    return inventory->is_loaded;
}

nanos_t inventory_listed_at(const inventory_t *inventory)
{
    return inventory->listed_at;
}

bool inventory_has_settled(const inventory_t *inventory, nanos_t moment)
{
    const client_record_t *longest = TAILQ_FIRST(&inventory->unsettled);
    return !longest || longest->unsettled_since > moment;
}

void inventory_await(inventory_t *inventory, wakeup_t *wakeup)
{
    waitlist_join(&inventory->waitlist, wakeup);
}

const client_record_t *inventory_find(const inventory_t *inventory, bytes_t burp_client)
{
    const client_record_t *record = find(inventory, burp_client);
    return is_listed(inventory, record) ? record : NULL;
}

const client_record_t *inventory_next(const inventory_t *inventory, const char *name)
{
    size_t low = 0, high = inventory->listed_count;
    while (name && low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(inventory->listed[middle]->name.data, name) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < inventory->listed_count ? inventory->listed[low] : NULL;
}

const figures_t *inventory_figures(const inventory_t *inventory, bytes_t burp_client,
                                   backup_key_t key)
{
    const client_record_t *record = find(inventory, burp_client);
    const past_backup_t *backup = record ? history_find(&record->history, key) : NULL;
    return backup_has_figures(backup) ? &backup->figures : NULL;
}

void inventory_add_figures(inventory_t *inventory, bytes_t burp_client, backup_key_t key,
                           figures_t figures, char *counters, nanos_t now)
{
    client_record_t *record = find_or_add(inventory, burp_client, now);
    client_record_set_figures(record, key, figures, counters, disk_changes(inventory->disk));
    review(inventory, record, now);
}

void inventory_want_history(inventory_t *inventory, bytes_t burp_client, int64_t since)
{
    for (size_t i = 0; i < inventory->listed_count; i++) {
        client_record_t *record = inventory->listed[i];
        if ((burp_client.size && !bytes_equal(record->name, burp_client)) ||
            !plan_lacks_history(record, since))
            continue;
        record->wanted_from = MIN(record->wanted_from, since);
        plan(inventory, record);
    }
}

journal_t *inventory_journal(const inventory_t *inventory)
{
    return inventory->announcer.journal;
}

disk_t *inventory_disk(const inventory_t *inventory)
{
    return inventory->disk;
}

size_t inventory_size(const inventory_t *inventory)
{
    return inventory->serial ? inventory->listed_count : zhashx_size(inventory->records);
}

void inventory_count(const inventory_t *inventory, metrics_t *metrics)
{
    metrics->inventory_unread = inventory->serial ? refresher_size(inventory->refresher)
                                                  : MAX(zhashx_size(inventory->records), 1U);
    metrics->data_unsaved = disk_problem(inventory->disk) != NULL;
}
