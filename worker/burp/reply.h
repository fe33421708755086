/* The parts of burp's replies about clients and backups. */
#pragma once

#include "base/runtime/json.h"

/* A time or a count from burp is cut to this, so that sums can't overflow. */
#define REPLY_NUMBER_MAX ((int64_t)1 << 52)

/* Names one backup for good. The number alone doesn't, since burp reuses numbers. */
typedef struct {
    uint32_t number; /* 0 for no backup */
    int64_t timestamp;
} backup_key_t;

static inline bool backup_key_equal(backup_key_t a, backup_key_t b)
{
    return a.number == b.number && a.timestamp == b.timestamp;
}

/* By number, for qsort and bsearch. It also suits a struct that starts with a key. */
int backup_key_compare(const void *a, const void *b);

/* The first client's row of a reply, and the first backup in that row. Each may be NULL. */
const json_t *reply_row(const json_t *reply);
const json_t *reply_backup(const json_t *reply);

backup_key_t reply_key(const json_t *backup);
bool reply_has_stats(const json_t *backup);

/* The number of the backup that the row's client is said to be making, or 0. */
uint32_t reply_announced(const json_t *row);

bool reply_is_deleting(const json_t *row);
