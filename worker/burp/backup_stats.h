/* Reads the counters that burp writes when a backup ends. */
#pragma once

#include "base/runtime/json.h"

typedef struct {
    int64_t timestamp; /* of the backup, or 0 if the reply has none */
    bool whole;        /* false if the stats are missing or cut short: the rest is then 0 */
    int64_t scanned;   /* everything that the client found, with metadata that no listing shows */
    int64_t saved;     /* the files and directories in the backup */
} backup_stats_t;

/* From a reply to c:X:b:N:l:backup_stats. */
backup_stats_t backup_stats_read(bytes_t reply);
