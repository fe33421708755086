/* One SQLite file with a format version. It waits for the disk, so keep it off the event loop.
 *
 * SQLite notices damage to its structure but not to values, so every row ends with a checksum. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

typedef struct {
    const char *file_name;
    int version;
    const char *schema;
    bool is_durable; /* it can't be rebuilt: commits wait for the disk, and damage is set aside */
    const char *long_table; /* too long to check whenever a durable file is opened */
} database_format_t;

/* All zeroes is closed. */
typedef struct {
    const database_format_t *format;
    struct sqlite3 *handle;
    char *path;
    bool is_damaged;
} database_t;

/* Either a number, or bytes if `bytes.data` is set. */
typedef struct {
    int64_t number;
    bytes_t bytes;
} cell_t;

typedef struct {
    const cell_t *cells;
    size_t count;
} cells_t;

#define CELLS(...)                                                               \
    (cells_t)                                                                    \
    {                                                                            \
        (const cell_t[]){__VA_ARGS__}, COUNT_OF(((const cell_t[]){__VA_ARGS__})) \
    }
#define NO_CELLS ((cells_t){0})

/* Creates the file if it is missing. Close it afterwards, whatever the outcome. */
MUST_CHECK bool database_open(database_t *database, const char *directory,
                              const database_format_t *format, problem_t *problem);

/* A damaged file is deleted, or renamed if it is durable, so that the next open starts anew. */
void database_close(database_t *database);

/* Runs one statement. If it has one parameter more than there are cells, that is their checksum. */
MUST_CHECK bool database_run(database_t *database, const char *sql, cells_t cells,
                             problem_t *problem);

/* Calls `take` for each row, whose last column must be the checksum of the others. A row that fails
 * that is skipped, and the result is then false. */
typedef void row_fn(void *arg, const cell_t *row);
MUST_CHECK bool database_select(database_t *database, const char *sql, cells_t cells, row_fn *take,
                                void *arg, problem_t *problem);

/* Ends a transaction: commits it if `ok`, and returns whether that has been done. */
MUST_CHECK bool database_end(database_t *database, bool ok, problem_t *problem);
