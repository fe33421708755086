/* Decides which backups get a file index, and builds one at a time.
 *
 * A backup is indexed when a request needs its index, or once a second directory of it is asked
 * for. One directory is not enough, because Burp-UI lists the top of every client just to guess its
 * OS. The backup's stats are read first: the burp server builds the whole of `p:*` in memory, which
 * a huge backup would exhaust. */
#pragma once

#include "worker/cache/lru.h"
#include "worker/cache/saved_indexes.h"
#include "worker/common/context.h"
#include "worker/common/waitlist.h"
#include "worker/fetch/fetch.h"

typedef struct indexer indexer_t;

indexer_t *indexer_new(context_t *context, lru_t *lru, fetcher_t *fetcher, saved_indexes_t *saved);
void indexer_destroy(indexer_t **indexer);

/* The index for the query's client and backup number, or NULL. It lasts until the LRU changes. */
const cached_index_t *indexer_get(indexer_t *indexer, const query_t *query);

/* For an index that has been loaded from its file. It shares the blocks. */
void indexer_put(indexer_t *indexer, const query_t *query, const cached_index_t *cached);

/* The backup is gone. Drops its index from memory and from the disk. */
void indexer_forget(indexer_t *indexer, const query_t *query);

/* Whether such an index is within max_index_files and memory. */
bool indexer_may_hold(const indexer_t *indexer, size_t entries, size_t size);

/* burp has listed this directory. */
void indexer_note_listing(indexer_t *indexer, const query_t *query, bytes_t reply, nanos_t now);

/* burp is about to be asked for this directory. Starts a build if that would pay. */
void indexer_suggest(indexer_t *indexer, const query_t *query, nanos_t now);

/* Has the backup with this timestamp indexed, and wakes `wakeup` when that is over. It fails at
 * once, or wakes with a failure: too_large for a backup over a limit, unsupported for one that no
 * index can hold, busy, or whatever burp's queries have failed with. */
MUST_CHECK status_t indexer_await(indexer_t *indexer, const query_t *query, int64_t timestamp,
                                  wakeup_t *wakeup, nanos_t now, problem_t *problem);
