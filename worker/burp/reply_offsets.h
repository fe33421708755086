/* Where the backups lie in a reply about one client, and the state that they are in.
 *
 * burp's reply about one backup is its reply about the client with the other backups left out. A
 * log or a listing is one more member near its end. So from the offsets of a fresh `c:X` and a
 * cached fragment, the reply that burp would give now can be put together. */
#pragma once

#include <time.h>

#include "base/clock.h"
#include "base/runtime/blob.h"
#include "proto/query.h"

/* What follows a fragment. Quotes within strings are escaped, so neither these nor the marks that
 * precede a fragment can turn up in a name or a label. */
#define AFTER_BACKUP "]}]}"
#define AFTER_LISTING "}" AFTER_BACKUP
#define AFTER_LOG "}" AFTER_LISTING

typedef struct {
    int64_t number;
    int64_t timestamp;
    size_t start, size; /* of its object in the reply */
    bool finished;
    bool current;
    bool has_manifest;
    bool has_logs; /* without any, burp lists no files either */
    bool has_log;
    bool has_stats;
} backup_t;

typedef struct {
    size_t head_size; /* up to the first backup */
    bool idle;
    size_t count;
    backup_t backups[];
} offsets_t;

/* Of a reply to `c:X`, or NULL if it has another shape. Free it with free. */
MUST_CHECK offsets_t *offsets_of_client(bytes_t reply);

/* Of the start of a reply with a listing, as far as the listing. NULL if it has none. */
MUST_CHECK offsets_t *offsets_of_listing(bytes_t reply);

/* Of a reply with the log of that name, which `fragment` then points to. NULL if it has none. */
MUST_CHECK offsets_t *offsets_of_log(bytes_t reply, bytes_t log, bytes_t *fragment);

size_t offsets_size(const offsets_t *offsets);
const backup_t *offsets_find(const offsets_t *offsets, int64_t number);

/* For offsets with one backup: whether its log, or else its listing, can no longer change. */
bool offsets_is_settled(const offsets_t *offsets, query_kind_t kind, time_t wall_clock);

/* A backup that has only just been made has settled after this long. */
#define SETTLING_TIME MILLISECONDS(2100)
#define UNSETTLED_BACKUP "the backup has no manifest, or is dated in the future: check the clocks"

/* What precedes the fragment in the reply to a query of this kind about this backup. */
MUST_CHECK blob_t *offsets_head(const offsets_t *offsets, bytes_t reply, const backup_t *backup,
                                query_kind_t kind);
