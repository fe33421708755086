/* Reads the counters that burp writes when a backup ends. */
#pragma once

#include "base/problem.h"
#include "base/runtime/json.h"

/* Each is -1 where burp doesn't say. */
typedef struct {
    int64_t files, bytes, warnings;
    int64_t started, ended; /* since 1970. After a resume, `started` is when that began */
    int64_t received;       /* the bytes that the client sent */
} figures_t;

#define NO_FIGURES ((figures_t){-1, -1, -1, -1, -1, -1})

/* Prints files, bytes, seconds and warnings as members of a JSON object, each after a comma. */
void figures_print(FILE *out, const figures_t *figures);

typedef struct {
    int64_t timestamp; /* of the backup, or 0 if the reply has none */
    bool whole;        /* false if the stats are missing or cut short: the rest is then 0 */
    int64_t scanned;   /* everything that the client found, with metadata that no listing shows */
    int64_t saved;     /* the files and directories in the backup */
    figures_t figures;
} backup_stats_t;

/* From a reply to c:X:b:N:l:backup_stats. If they are whole and `counters` is given, *counters is
 * set to burp's array of them as one line of JSON, for the caller to free. */
backup_stats_t backup_stats_read(bytes_t reply, char **counters);

/* Whether burp has listed as many entries of the backup with that timestamp as its stats count. A
 * manifest that is cut short, as while it is being copied, can read without an error. */
MUST_CHECK bool backup_stats_check_count(const backup_stats_t *stats, int64_t timestamp,
                                         size_t listed, problem_t *problem);

/* How long the backup took, or -1. */
static inline int64_t figures_seconds(const figures_t *figures)
{
    bool known = figures->started >= 0 && figures->ended >= figures->started;
    return known ? figures->ended - figures->started : -1;
}
