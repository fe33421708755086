/* A line from one of the catalog's four methods. See docs/protocol.md. */
#pragma once

#include "base/runtime/human.h"
#include "base/runtime/json.h"

typedef enum {
    CATALOG_RESULT,
    CATALOG_PROGRESS,
    CATALOG_MISSING,
    CATALOG_OTHER, /* from a later release */
} catalog_row_kind_t;

/* NULL unless the line is one JSON object, and names no server but `server`, which may be "" for
 * any. The row's span is then safe for output_json. */
MUST_CHECK json_t *catalog_row_parse(bytes_t line, const char *server);

catalog_row_kind_t catalog_row_kind(const json_t *row);

/* The row's `backups` as "backup 7" or "backups 3-17, 19". */
MUST_CHECK char *catalog_row_backups(const json_t *row);

/* A change of size: +1.5 MiB, -20 B or 0 B. */
human_t catalog_growth(int64_t bytes);

/* a + b, or the nearest that fits: a damaged manifest can hold any size. */
int64_t catalog_sum(int64_t a, int64_t b);
