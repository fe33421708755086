/* Reads burp's reply to `p:*` as it streams past, an entry at a time. Only its start is kept. */
#pragma once

#include "worker/burp/backup_stats.h"
#include "worker/burp/reply_offsets.h"
#include "worker/cache/file_record.h"

typedef struct entry_reader entry_reader_t;

/* The entry's name is its whole path. It lasts only for the call. */
typedef void entry_fn(void *arg, const record_t *entry);

typedef enum {
    ENTRIES_READ,
    ENTRIES_ODD, /* valid JSON, but an entry has other members. The rest were not passed on */
    ENTRIES_INVALID,
} entries_outcome_t;

entry_reader_t *entry_reader_new(entry_fn *take, void *arg);
void entry_reader_destroy(entry_reader_t **reader);

void entry_reader_feed(entry_reader_t *reader, bytes_t part);

/* At the reply's end. */
MUST_CHECK entries_outcome_t entry_reader_finish(entry_reader_t *reader);

/* The entries that it has passed on. */
size_t entry_reader_count(const entry_reader_t *reader);

/* After the end: whether it has passed on all the entries of the backup with that timestamp. */
MUST_CHECK bool entry_reader_check(const entry_reader_t *reader, int64_t timestamp,
                                   const backup_stats_t *stats, problem_t *problem);

/* The backup that the reply is about, for the caller to free. NULL if it had no listing. */
MUST_CHECK offsets_t *entry_reader_offsets(const entry_reader_t *reader);
