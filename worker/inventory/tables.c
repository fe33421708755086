#include "worker/inventory/tables.h"

#include "base/runtime/alloc.h"

/* A page of events ends once it has so many, or when so many batches have been filtered. */
enum { PAGE_EVENTS = 128, PAGE_BATCHES = 64 };

void records_clear(records_t *records)
{
    for (size_t i = 0; i < records->count; i++)
        client_record_destroy(&records->items[i]);
    free(records->items);
    *records = (records_t){0};
}

static client_record_t *record_for(records_t *records, bytes_t name)
{
    if (records->count && bytes_equal(records->items[records->count - 1]->name, name))
        return records->items[records->count - 1];
    records->items = must_grow(records->items, records->count, sizeof(client_record_t *));
    return records->items[records->count++] = client_record_new(name);
}

static backup_key_t key_at(const cell_t *cells)
{
    return (backup_key_t){(uint32_t)cells[0].number, cells[1].number};
}

static void take_backup(void *records, const cell_t *row)
{
    history_t *history = &record_for(records, row[0].bytes)->history;
    figures_t figures = {row[3].number, row[4].number, row[5].number,
                         row[6].number, row[7].number, row[8].number};
    if (!history->count || history->backups[history->count - 1].key.number < row[1].number)
        history_append(history, (past_backup_t){key_at(row + 1), figures, FIGURES_STORED,
                                                (resumed_t)row[9].number});
}

static void take_failure(void *records, const cell_t *row)
{
    attempts_t *attempts = &record_for(records, row[0].bytes)->attempts;
    attempts_forget_failure(attempts);
    attempts->failure = (last_failure_t){key_at(row + 1), must_copy(row[3].bytes),
                                         .mended = row[4].number, .anchor = key_at(row + 5)};
}

static void take_announced(void *records, const cell_t *row)
{
    announced_t *announced = &record_for(records, row[0].bytes)->announced;
    announced_clear(announced);
    *announced = announced_decode(row[1].bytes);
}

static void take_head(void *records, const cell_t *row)
{
    ((records_t *)records)->head = (journal_head_t){row[1].number, row[2].number, row[3].number,
                                                    row[4].number, row[5].number, row[6].number};
}

static void take_last_event(void *records, const cell_t *row)
{
    journal_head_t *head = &((records_t *)records)->head;
    head->last_serial = MAX(head->last_serial, row[0].number);
    head->complete_until = MAX(head->complete_until, row[1].number);
}

static bool load_inventory(database_t *database, records_t *records, problem_t *problem)
{
    return database_select(database, "SELECT * FROM backups ORDER BY client, number", NO_CELLS,
                           take_backup, records, problem);
}

static bool load_journal(database_t *database, records_t *records, problem_t *problem)
{
    bool ok =
        database_select(database, "SELECT * FROM failures", NO_CELLS, take_failure, records,
                        problem) &&
        database_select(database, "SELECT * FROM announced", NO_CELLS, take_announced, records,
                        problem) &&
        database_select(database, "SELECT * FROM head", NO_CELLS, take_head, records, problem) &&
        database_select(database, "SELECT * FROM events ORDER BY serial DESC LIMIT 1", NO_CELLS,
                        take_last_event, records, problem);
    if (!ok)
        records->head = (journal_head_t){0};
    return ok;
}

#define ORIGIN "CREATE TABLE origin (id INTEGER PRIMARY KEY, address, sum);"

const tables_t inventory_tables = {
    {"inventory.db", 1,
     ORIGIN
     "CREATE TABLE backups (client, number, timestamp, files, bytes, warnings, started, ended,"
     " received, resumed, sum, PRIMARY KEY (client, number)) WITHOUT ROWID;"
     "CREATE TABLE counters (client, number, timestamp, json, sum, PRIMARY KEY (client, number));"},
    load_inventory,
    {"DELETE FROM backups", "DELETE FROM counters"},
};

/* A failure with an anchor survives a new origin, since burp's own list will show whether it is
 * this server's. */
const tables_t journal_tables = {
    {"journal.db", 1,
     ORIGIN
     "CREATE TABLE failures (client PRIMARY KEY, number, timestamp, cause, mended, anchor_number,"
     " anchor_timestamp, sum);"
     "CREATE TABLE logs (client PRIMARY KEY, number, timestamp, text, sum);"
     "CREATE TABLE announced (client PRIMARY KEY, json, sum);"
     "CREATE TABLE head (id INTEGER PRIMARY KEY, journal, began, kept_from, complete_until,"
     " last_serial, is_down, sum);"
     "CREATE TABLE events (serial INTEGER PRIMARY KEY, complete_until, id, type, time, number,"
     " timestamp, client, note, details, sum);",
     .is_durable = true, .long_table = "events"},
    load_journal,
    {"DELETE FROM failures WHERE anchor_number = 0",
     "DELETE FROM logs WHERE client NOT IN (SELECT client FROM failures)"},
};

static bool put_backup(database_t *database, const change_t *change, problem_t *problem)
{
    cell_t client = {.bytes = bytes_of(change->burp_client)};
    cell_t number = {change->key.number}, timestamp = {change->key.timestamp};
    const figures_t *figures = &change->figures;
    return database_run(database, "REPLACE INTO backups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        CELLS(client, number, timestamp, {figures->files}, {figures->bytes},
                              {figures->warnings}, {figures->started}, {figures->ended},
                              {figures->received}, {change->resumed}),
                        problem) &&
           (!change->counters ||
            database_run(database, "REPLACE INTO counters VALUES (?, ?, ?, ?, ?)",
                         CELLS(client, number, timestamp, {.bytes = bytes_of(change->counters)}),
                         problem));
}

static bool put_event(database_t *database, const event_t *event, problem_t *problem)
{
    return database_run(database, "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        CELLS({event->serial}, {event->complete_until},
                              {.bytes = {(const char *)event->id, sizeof event->id}}, {event->type},
                              {event->time}, {event->backup.number}, {event->backup.timestamp},
                              {.bytes = event->burp_client}, {.bytes = event->note},
                              {.bytes = event->details}),
                        problem);
}

static bool put_head(database_t *database, const journal_head_t *head, problem_t *problem)
{
    return database_run(database, "REPLACE INTO head VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                        CELLS({1}, {head->id}, {head->began}, {head->kept_from},
                              {head->complete_until}, {head->last_serial}, {head->is_down}),
                        problem) &&
           database_run(database, "DELETE FROM events WHERE serial < ?",
                        CELLS({serial_of_time(head->kept_from)}), problem);
}

bool tables_apply(database_t *database, const change_t *change, problem_t *problem)
{
    cell_t client = {.bytes = bytes_of(change->burp_client)}, number = {change->key.number};
    switch (change->kind) {
    case PUT_BACKUP:
        return put_backup(database, change, problem);
    case DROP_BACKUP:
        return database_run(database, "DELETE FROM backups WHERE client = ? AND number = ?",
                            CELLS(client, number), problem) &&
               database_run(database, "DELETE FROM counters WHERE client = ? AND number = ?",
                            CELLS(client, number), problem);
    case PUT_ANNOUNCED:
        return database_run(database, "REPLACE INTO announced VALUES (?, ?, ?)",
                            CELLS(client, {.bytes = bytes_of(change->announced)}), problem);
    case DROP_ANNOUNCED:
        return database_run(database, "DELETE FROM announced WHERE client = ?", CELLS(client),
                            problem);
    case PUT_FAILURE:
        return database_run(database, "REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                            CELLS(client, number, {change->key.timestamp},
                                  {.bytes = bytes_of(change->cause)}, {change->mended},
                                  {change->anchor.number}, {change->anchor.timestamp}),
                            problem);
    case DROP_FAILURE:
        return database_run(database, "DELETE FROM failures WHERE client = ?", CELLS(client),
                            problem) &&
               database_run(database, "DELETE FROM logs WHERE client = ?", CELLS(client), problem);
    case PUT_EVENT:
        return put_event(database, change->event, problem);
    case PUT_HEAD:
        break;
    }
    return put_head(database, &change->head, problem);
}

bool tables_put_log(database_t *database, const change_t *change, problem_t *problem)
{
    return !change->log || !change->log->size ||
           database_run(database, "REPLACE INTO logs VALUES (?, ?, ?, ?, ?)",
                        CELLS({.bytes = bytes_of(change->burp_client)}, {change->key.number},
                              {change->key.timestamp}, {.bytes = blob_bytes(change->log)}),
                        problem);
}

static void take_text(void *text, const cell_t *row)
{
    *(char **)text = must_copy(row[3].bytes);
}

bool tables_read_text(database_t *database, stored_t what, bytes_t burp_client, backup_key_t key,
                      char **text, problem_t *problem)
{
    const char *sql =
        what == STORED_LOG
            ? "SELECT * FROM logs WHERE client = ? AND number = ? AND timestamp = ?"
            : "SELECT * FROM counters WHERE client = ? AND number = ? AND timestamp = ?";
    return database_select(database, sql,
                           CELLS({.bytes = burp_client}, {key.number}, {key.timestamp}), take_text,
                           text, problem);
}

/* It is filtered here, since SQL would pass over a damaged row without a word. */
static void take_event(void *arg, const cell_t *row)
{
    event_page_t *page = arg;
    event_t event = {
        .serial = row[0].number,
        .complete_until = row[1].number,
        .type = (event_type_t)row[3].number,
        .time = row[4].number,
        .backup = key_at(row + 5),
        .burp_client = row[7].bytes,
        .note = row[8].bytes,
        .details = row[9].bytes,
    };
    page->after = event.serial;
    memcpy(event.id, row[2].bytes.data, MIN(row[2].bytes.size, sizeof event.id));
    if (event.type < EVENT_TYPE_COUNT && event_passes(&event, &page->filter))
        events_add(&page->events, &event);
}

bool tables_read_events(database_t *database, event_page_t *page, problem_t *problem)
{
    for (int i = 0;
         i < PAGE_BATCHES && page->events.count < PAGE_EVENTS && page->after < page->until; i++) {
        int64_t after = page->after;
        if (!database_select(
                database,
                "SELECT * FROM events WHERE serial > ? AND serial <= ? ORDER BY serial LIMIT ?",
                CELLS({after}, {page->until}, {PAGE_EVENTS}), take_event, page, problem))
            return false;
        if (page->after == after)
            page->after = page->until;
    }
    return true;
}
