#include "worker/inventory/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sqlite3.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"

enum { COLUMNS_MAX = 16 };

static bool damaged(database_t *database, const char *how, problem_t *problem)
{
    database->is_damaged = true;
    return FAIL(problem, "%s is damaged: %s", database->path, how);
}

/* Our statements never change, so one that is refused has met a damaged schema. */
static bool check(database_t *database, int code, problem_t *problem)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    const char *text = sqlite3_errmsg(database->handle);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return damaged(database, text, problem);
    int cause = code == SQLITE_IOERR ? sqlite3_system_errno(database->handle) : 0;
    return FAIL(problem, "cannot use %s: %s", database->path, cause ? strerror(cause) : text);
}

/* Each cell's hash is the key of the next. The result is the same on every machine. */
static int64_t checksum(cells_t cells)
{
    unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    uint64_t sum = 0;
    for (const cell_t *cell = cells.cells; cell < cells.cells + cells.count; cell++) {
        uint64_t number = htole64((uint64_t)cell->number);
        bytes_t bytes = cell->bytes.data ? cell->bytes : (bytes_t){(char *)&number, sizeof number};
        crypto_shorthash((unsigned char *)&sum, (const unsigned char *)bytes.data, bytes.size, key);
        memcpy(key, &sum, sizeof sum);
    }
    return (int64_t)le64toh(sum);
}

static sqlite3_stmt *prepare(database_t *database, const char *sql, cells_t cells,
                             problem_t *problem)
{
    sqlite3_stmt *statement = NULL;
    if (!check(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL), problem))
        return NULL;
    int place = 1;
    for (; place <= (int)cells.count; place++) {
        const cell_t *cell = &cells.cells[place - 1];
        if (cell->bytes.data)
            sqlite3_bind_blob64(statement, place, cell->bytes.data, cell->bytes.size,
                                SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, place, cell->number);
    }
    if (place == sqlite3_bind_parameter_count(statement))
        sqlite3_bind_int64(statement, place, checksum(cells));
    return statement;
}

bool database_run(database_t *database, const char *sql, cells_t cells, problem_t *problem)
{
    sqlite3_stmt *statement = prepare(database, sql, cells, problem);
    bool ok = statement && check(database, sqlite3_step(statement), problem);
    sqlite3_finalize(statement);
    return ok;
}

static cell_t read_cell(sqlite3_stmt *statement, int column)
{
    if (sqlite3_column_type(statement, column) == SQLITE_INTEGER)
        return (cell_t){sqlite3_column_int64(statement, column)};
    const char *data = sqlite3_column_blob(statement, column);
    return (cell_t){.bytes = {data ? data : "", (size_t)sqlite3_column_bytes(statement, column)}};
}

bool database_select(database_t *database, const char *sql, cells_t cells, row_fn *take, void *arg,
                     problem_t *problem)
{
    sqlite3_stmt *statement = prepare(database, sql, cells, problem);
    if (!statement)
        return false;
    int code, last = MIN(sqlite3_column_count(statement), COLUMNS_MAX) - 1;
    bool ok = true;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        cell_t row[COLUMNS_MAX];
        for (int i = 0; i < last; i++)
            row[i] = read_cell(statement, i);
        if (sqlite3_column_int64(statement, last) == checksum((cells_t){row, (size_t)last}))
            take(arg, row);
        else
            ok = damaged(database, "a row fails its checksum", problem);
    }
    ok = check(database, code, problem) && ok;
    sqlite3_finalize(statement);
    return ok;
}

static bool run_script(database_t *database, const char *sql, problem_t *problem)
{
    return check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL), problem);
}

bool database_end(database_t *database, bool ok, problem_t *problem)
{
    if (ok && run_script(database, "COMMIT", problem))
        return true;
    sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

static bool read_number(database_t *database, const char *sql, int *number, problem_t *problem)
{
    sqlite3_stmt *statement = prepare(database, sql, NO_CELLS, problem);
    bool ok = statement && check(database, sqlite3_step(statement), problem);
    *number = ok ? sqlite3_column_int(statement, 0) : 0;
    sqlite3_finalize(statement);
    return ok;
}

static bool create(database_t *database, problem_t *problem)
{
    char *sql = must_format("BEGIN; %s PRAGMA user_version = %d;", database->format->schema,
                            database->format->version);
    bool ok = database_end(database, run_script(database, sql, problem), problem);
    free(sql);
    return ok;
}

static bool check_structure(database_t *database, problem_t *problem)
{
    char *sql = must_format("SELECT min(quick_check = 'ok') FROM sqlite_master,"
                            " pragma_quick_check(name) WHERE type = 'table' AND name != '%s'",
                            database->format->long_table);
    int sound;
    bool ok = read_number(database, sql, &sound, problem) &&
              (sound || damaged(database, "it fails SQLite's check", problem));
    free(sql);
    return ok;
}

/* It has a rollback journal, because a file with a write-ahead log can't be read on a read-only
 * disk. */
bool database_open(database_t *database, const char *directory, const database_format_t *format,
                   problem_t *problem)
{
    *database = (database_t){format, .path = must_format("%s/%s", directory, format->file_name)};
    int fd = open(database->path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        file_explain(problem, "open", database->path);
        return false;
    }
    close(fd);
    int version;
    if (!check(database, sqlite3_open(database->path, &database->handle), problem) ||
        !read_number(database, "PRAGMA user_version", &version, problem))
        return false;
    if (version != 0 && version != format->version)
        return FAIL(problem, "%s has format %d, and this release reads only format %d",
                    database->path, version, format->version);
    const char *sync =
        format->is_durable ? "PRAGMA synchronous = EXTRA" : "PRAGMA synchronous = OFF";
    /* Under systemd, data_dir is the only place that can be written, so /tmp is no use. */
    return run_script(database, "PRAGMA temp_store = MEMORY", problem) &&
           run_script(database, sync, problem) && (version || create(database, problem)) &&
           (!format->is_durable || check_structure(database, problem));
}

static void discard(const database_t *database)
{
    char *aside = must_format("%s.damaged-%lld", database->path, (long long)time(NULL));
    if (database->format->is_durable && rename(database->path, aside) == 0)
        log_warning("%s is damaged, and has been set aside as %s", database->path, aside);
    else if (!database->format->is_durable && unlink(database->path) == 0)
        log_warning("%s is damaged, and will be rebuilt from burp", database->path);
    free(aside);
}

void database_close(database_t *database)
{
    sqlite3_close(database->handle);
    if (database->is_damaged)
        discard(database);
    free(database->path);
    *database = (database_t){0};
}
