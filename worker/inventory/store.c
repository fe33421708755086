#include "worker/inventory/store.h"

#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "conf/burp_conf.h"
#include "worker/common/directory.h"

struct store {
    char *directory;
    char *burp_conf;
    int lock; /* the directory, or -1 */
    database_t inventory, journal;
    bool was_read;
    bool has_failed; /* a write has been lost, so no later one may be made */
};

store_t *store_new(const settings_t *settings)
{
    store_t *store = NEW(store_t);
    *store = (store_t){settings_data_dir(settings), must_format("%s", settings->burp.bconfcli), -1};
    return store;
}

static void close_all(store_t *store)
{
    database_close(&store->inventory);
    database_close(&store->journal);
}

void store_destroy(store_t **store)
{
    if (!*store)
        return;
    close_all(*store);
    if ((*store)->lock >= 0)
        close((*store)->lock);
    free((*store)->directory);
    free((*store)->burp_conf);
    free(*store);
    *store = NULL;
}

static void take_origin(void *text, const cell_t *row)
{
    *(char **)text = must_copy(row[1].bytes);
}

/* It always writes, which shows whether the file can be written. */
static bool claim(database_t *database, const tables_t *tables, const char *origin, bool is_foreign,
                  problem_t *problem)
{
    bool ok = database_run(database, "BEGIN", NO_CELLS, problem);
    for (size_t i = 0; ok && is_foreign && i < COUNT_OF(tables->purge); i++)
        ok = database_run(database, tables->purge[i], NO_CELLS, problem);
    ok = ok && database_run(database, "DELETE FROM origin", NO_CELLS, problem) &&
         database_run(database, "INSERT INTO origin VALUES (?, ?, ?)",
                      CELLS({1}, {.bytes = bytes_of(origin)}), problem);
    return database_end(database, ok, problem);
}

static bool open_one(store_t *store, database_t *database, const tables_t *tables,
                     const char *origin, records_t *records, problem_t *problem)
{
    char *former = NULL;
    bool readable =
        database_open(database, store->directory, &tables->format, problem) &&
        database_select(database, "SELECT * FROM origin", NO_CELLS, take_origin, &former, problem);
    bool is_foreign = former && *former && origin && strcmp(former, origin) != 0;
    origin = origin ? origin : former ? former : "";
    bool writable = readable && claim(database, tables, origin, is_foreign, problem);
    if (writable && is_foreign)
        log_info("%s was filled from a burp server at another address", database->path);
    free(former);
    readable = writable || (readable && !is_foreign);
    if (writable || (readable && !store->was_read))
        readable = tables->load(database, records, problem);
    else if (database->is_damaged && database->handle && tables->format.is_durable)
        (void)!tables->load(database, records, &(problem_t){0});
    if (!readable && !database->is_damaged)
        database_close(database);
    return readable && writable;
}

static bool open_or_replace(store_t *store, database_t *database, const tables_t *tables,
                            const char *origin, records_t *records, problem_t *problem)
{
    size_t before = records->count;
    if (open_one(store, database, tables, origin, records, problem))
        return true;
    if (!database->is_damaged)
        return false;
    database_close(database);
    records->head = (journal_head_t){0};
    while (!tables->format.is_durable && records->count > before) /* they will be read anew */
        client_record_destroy(&records->items[--records->count]);
    return open_one(store, database, tables, origin, records, problem);
}

bool store_open(store_t *store, records_t *records, problem_t *problem)
{
    close_all(store);
    if (!directory_lock(store->directory, &store->lock, problem))
        return false;
    char *origin = burp_conf_origin(store->burp_conf, &(problem_t){0});
    bool ok =
        open_or_replace(store, &store->inventory, &inventory_tables, origin, records, problem);
    ok &= open_or_replace(store, &store->journal, &journal_tables, origin, records, problem);
    store->was_read = true;
    store->has_failed = !ok;
    free(origin);
    return ok;
}

typedef bool write_fn(database_t *database, const change_t *change, problem_t *problem);

/* Writes the file's own changes, in one transaction. */
static bool write_to(database_t *database, write_fn *write_one, const changes_t *changes,
                     problem_t *problem)
{
    bool ok = database_run(database, "BEGIN", NO_CELLS, problem);
    for (size_t i = 0; ok && i < changes->count; i++)
        if (change_is_for_journal(&changes->items[i]) == database->format->is_durable)
            ok = write_one(database, &changes->items[i], problem);
    return database_end(database, ok, problem);
}

#define NOT_OPEN "its files are not open"

/* What matters most goes first, in case the disk has room for only that. */
bool store_write(store_t *store, const changes_t *changes, problem_t *problem)
{
    if (store->has_failed)
        return FAIL(problem, NOT_OPEN);
    store->has_failed = !write_to(&store->journal, tables_apply, changes, problem) ||
                        !write_to(&store->journal, tables_put_log, changes, problem) ||
                        !write_to(&store->inventory, tables_apply, changes, problem);
    return !store->has_failed;
}

bool store_read(store_t *store, stored_t what, bytes_t burp_client, backup_key_t key, char **text,
                problem_t *problem)
{
    database_t *database = what == STORED_LOG ? &store->journal : &store->inventory;
    return !database->handle || tables_read_text(database, what, burp_client, key, text, problem);
}

bool store_read_events(store_t *store, event_page_t *page, problem_t *problem)
{
    return store->journal.handle ? tables_read_events(&store->journal, page, problem)
                                 : FAIL(problem, NOT_OPEN);
}
