#include "worker/inventory/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "conf/burp_conf.h"
#include "worker/inventory/database.h"

/* A table named origin has the address of the burp server that the file was filled from. */
static const database_format_t inventory_format = {
    "inventory.db", 1,
    "CREATE TABLE origin (id INTEGER PRIMARY KEY, address, sum);"
    "CREATE TABLE backups (client, number, timestamp, files, bytes, warnings, started, ended,"
    " resumed, sum, PRIMARY KEY (client, number)) WITHOUT ROWID;"
    "CREATE TABLE counters (client, number, timestamp, json, sum, PRIMARY KEY (client, number));"};

static const database_format_t journal_format = {
    "journal.db", 1,
    "CREATE TABLE origin (id INTEGER PRIMARY KEY, address, sum);"
    "CREATE TABLE failures (client PRIMARY KEY, number, timestamp, cause, mended, anchor_number,"
    " anchor_timestamp, sum);"
    "CREATE TABLE logs (client PRIMARY KEY, number, timestamp, text, sum);",
    .is_durable = true};

struct store {
    char *directory;
    char *burp_conf;
    int lock; /* the directory, or -1 */
    database_t inventory, journal;
    bool was_read;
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

void records_clear(records_t *records)
{
    for (size_t i = 0; i < records->count; i++)
        client_record_destroy(&records->items[i]);
    free(records->items);
    *records = (records_t){0};
}

static bool make_directories(char *path, problem_t *problem)
{
    for (char *end = path + 1;; end++) {
        char here = *end;
        if (here && here != '/')
            continue;
        *end = '\0';
        bool exists = access(path, F_OK) == 0 || mkdir(path, 0700) == 0 || errno == EEXIST;
        if (!exists)
            file_explain(problem, "create", path);
        *end = here;
        if (!exists || !here)
            return exists;
    }
}

static bool lock(store_t *store, problem_t *problem)
{
    struct stat held, named;
    if (fstat(store->lock, &held) == 0 && stat(store->directory, &named) == 0 &&
        held.st_dev == named.st_dev && held.st_ino == named.st_ino)
        return true;
    if (!make_directories(store->directory, problem))
        return false;
    int fd = open(store->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        if (store->lock >= 0)
            close(store->lock);
        store->lock = fd;
        return true;
    }
    if (errno == EWOULDBLOCK)
        problem_set(problem, "another worker is using %s. Give each its own", store->directory);
    else
        file_explain(problem, "lock", store->directory);
    if (fd >= 0)
        close(fd);
    return false;
}

static char *find_origin(const store_t *store)
{
    char *server = burp_conf_get(store->burp_conf, "server", &(problem_t){0});
    char *port = burp_conf_get(store->burp_conf, "status_port", &(problem_t){0});
    char *origin = server && port ? must_format("%s %s", server, port) : NULL;
    free(server);
    free(port);
    return origin;
}

static void take_text(void *text, const cell_t *row)
{
    *(char **)text = must_copy(row[3].bytes);
}

static void take_origin(void *text, const cell_t *row)
{
    *(char **)text = must_copy(row[1].bytes);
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
    figures_t figures = {row[3].number, row[4].number, row[5].number, row[6].number, row[7].number};
    if (!history->count || history->backups[history->count - 1].key.number < row[1].number)
        history_append(history, (past_backup_t){key_at(row + 1), figures, FIGURES_STORED,
                                                (resumed_t)row[8].number});
}

static void take_failure(void *records, const cell_t *row)
{
    attempts_t *attempts = &record_for(records, row[0].bytes)->attempts;
    attempts_forget_failure(attempts);
    attempts->failure = (last_failure_t){key_at(row + 1), must_copy(row[3].bytes),
                                         .mended = row[4].number, .anchor = key_at(row + 5)};
}

/* What to read from a file, and what to delete first if it came from another address. A failure
 * with an anchor survives that, since burp's own list will show whether it is this server's. */
typedef struct {
    const database_format_t *format;
    const char *select;
    row_fn *take;
    const char *purge[2];
} contents_t;

static const contents_t inventory_contents = {&inventory_format,
                                              "SELECT * FROM backups ORDER BY client, number",
                                              take_backup,
                                              {"DELETE FROM backups", "DELETE FROM counters"}};

static const contents_t journal_contents = {
    &journal_format,
    "SELECT * FROM failures",
    take_failure,
    {"DELETE FROM failures WHERE anchor_number = 0",
     "DELETE FROM logs WHERE client NOT IN (SELECT client FROM failures)"}};

/* It always writes, which shows whether the file can be written. */
static bool claim(database_t *database, const contents_t *contents, const char *origin,
                  bool is_foreign, problem_t *problem)
{
    bool ok = database_run(database, "BEGIN", NO_CELLS, problem);
    for (size_t i = 0; ok && is_foreign && i < COUNT_OF(contents->purge); i++)
        ok = database_run(database, contents->purge[i], NO_CELLS, problem);
    ok = ok && database_run(database, "DELETE FROM origin", NO_CELLS, problem) &&
         database_run(database, "INSERT INTO origin VALUES (?, ?, ?)",
                      CELLS({1}, {.bytes = bytes_of(origin)}), problem);
    return database_end(database, ok, problem);
}

static bool open_one(store_t *store, database_t *database, const contents_t *contents,
                     const char *origin, records_t *records, problem_t *problem)
{
    char *former = NULL;
    bool readable =
        database_open(database, store->directory, contents->format, problem) &&
        database_select(database, "SELECT * FROM origin", NO_CELLS, take_origin, &former, problem);
    bool is_foreign = former && *former && origin && strcmp(former, origin) != 0;
    origin = origin ? origin : former ? former : "";
    bool writable = readable && claim(database, contents, origin, is_foreign, problem);
    if (writable && is_foreign)
        log_info("%s was filled from a burp server at another address", database->path);
    free(former);
    readable = writable || (readable && !is_foreign);
    if (writable || (readable && !store->was_read))
        readable =
            database_select(database, contents->select, NO_CELLS, contents->take, records, problem);
    else if (database->is_damaged && database->handle && contents->format->is_durable)
        (void)!database_select(database, contents->select, NO_CELLS, contents->take, records,
                               &(problem_t){0});
    if (!readable && !database->is_damaged)
        database_close(database);
    return readable && writable;
}

static bool open_or_replace(store_t *store, database_t *database, const contents_t *contents,
                            const char *origin, records_t *records, problem_t *problem)
{
    size_t before = records->count;
    if (open_one(store, database, contents, origin, records, problem))
        return true;
    if (!database->is_damaged)
        return false;
    database_close(database);
    while (!contents->format->is_durable && records->count > before) /* they will be read anew */
        client_record_destroy(&records->items[--records->count]);
    return open_one(store, database, contents, origin, records, problem);
}

bool store_open(store_t *store, records_t *records, problem_t *problem)
{
    close_all(store);
    if (!lock(store, problem))
        return false;
    char *origin = find_origin(store);
    bool ok =
        open_or_replace(store, &store->inventory, &inventory_contents, origin, records, problem);
    ok &= open_or_replace(store, &store->journal, &journal_contents, origin, records, problem);
    store->was_read = true;
    free(origin);
    return ok;
}

static bool apply(database_t *database, const change_t *change, problem_t *problem)
{
    cell_t client = {.bytes = bytes_of(change->burp_client)};
    cell_t number = {change->key.number}, timestamp = {change->key.timestamp};
    const figures_t *figures = &change->figures;
    switch (change->kind) {
    case PUT_BACKUP:
        return database_run(database, "REPLACE INTO backups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                            CELLS(client, number, timestamp, {figures->files}, {figures->bytes},
                                  {figures->warnings}, {figures->started}, {figures->ended},
                                  {change->resumed}),
                            problem) &&
               (!change->counters ||
                database_run(
                    database, "REPLACE INTO counters VALUES (?, ?, ?, ?, ?)",
                    CELLS(client, number, timestamp, {.bytes = bytes_of(change->counters)}),
                    problem));
    case DROP_BACKUP:
        return database_run(database, "DELETE FROM backups WHERE client = ? AND number = ?",
                            CELLS(client, number), problem) &&
               database_run(database, "DELETE FROM counters WHERE client = ? AND number = ?",
                            CELLS(client, number), problem);
    case PUT_FAILURE:
        return database_run(database, "REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                            CELLS(client, number, timestamp, {.bytes = bytes_of(change->cause)},
                                  {change->mended}, {change->anchor.number},
                                  {change->anchor.timestamp}),
                            problem);
    case DROP_FAILURE:
        break;
    }
    return database_run(database, "DELETE FROM failures WHERE client = ?", CELLS(client),
                        problem) &&
           database_run(database, "DELETE FROM logs WHERE client = ?", CELLS(client), problem);
}

static bool put_log(database_t *database, const change_t *change, problem_t *problem)
{
    return !change->log || !change->log->size ||
           database_run(database, "REPLACE INTO logs VALUES (?, ?, ?, ?, ?)",
                        CELLS({.bytes = bytes_of(change->burp_client)}, {change->key.number},
                              {change->key.timestamp}, {.bytes = blob_bytes(change->log)}),
                        problem);
}

typedef bool write_fn(database_t *database, const change_t *change, problem_t *problem);

/* Writes the file's own changes, in one transaction. */
static bool write_to(database_t *database, write_fn *write_one, const changes_t *changes,
                     problem_t *problem)
{
    if (!database->handle)
        return FAIL(problem, "its files are not open");
    bool ok = database_run(database, "BEGIN", NO_CELLS, problem);
    for (size_t i = 0; ok && i < changes->count; i++)
        if (change_is_for_journal(&changes->items[i]) == database->format->is_durable)
            ok = write_one(database, &changes->items[i], problem);
    return database_end(database, ok, problem);
}

/* What matters most goes first, in case the disk has room for only that. */
bool store_write(store_t *store, const changes_t *changes, problem_t *problem)
{
    return write_to(&store->journal, apply, changes, problem) &&
           write_to(&store->journal, put_log, changes, problem) &&
           write_to(&store->inventory, apply, changes, problem);
}

bool store_read(store_t *store, stored_t what, bytes_t burp_client, backup_key_t key, char **text,
                problem_t *problem)
{
    database_t *database = what == STORED_LOG ? &store->journal : &store->inventory;
    const char *sql =
        what == STORED_LOG
            ? "SELECT * FROM logs WHERE client = ? AND number = ? AND timestamp = ?"
            : "SELECT * FROM counters WHERE client = ? AND number = ? AND timestamp = ?";
    return !database->handle ||
           database_select(database, sql,
                           CELLS({.bytes = burp_client}, {key.number}, {key.timestamp}), take_text,
                           text, problem);
}
