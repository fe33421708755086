/* Decides which backups get a file index, and sees each through its two queries.
 *
 * A backup is indexed once a second directory of it is asked for: Burp-UI asks for the top of every
 * client's once, only to guess its OS. Its stats are read first, because the burp server builds the
 * whole of `p:*` in memory, which a huge backup would exhaust. One is built at a time. */
#pragma once

#include "conf/settings.h"
#include "worker/cache/file_reader.h"
#include "worker/cache/lru.h"
#include "worker/fetch/attempt.h"

typedef struct indexer indexer_t;

indexer_t *indexer_new(const settings_t *settings, lru_t *memory);
void indexer_destroy(indexer_t **indexer);

/* The index of the query's backup number, and the timestamp of the backup that it was made from.
 * NULL if there is none. It lasts until the memory changes. */
const file_index_t *indexer_find(indexer_t *indexer, const query_t *query, int64_t *timestamp);
void indexer_forget(indexer_t *indexer, const query_t *query);

/* burp has listed this directory, and the backup is settled. */
void indexer_note(indexer_t *indexer, const query_t *query, int64_t timestamp, nanos_t now);

/* This directory is wanted. With `insist`, burp can't list it. STATUS_OK if an index is coming;
 * otherwise busy, too_large where the index exists and still has not answered, or bad_query. */
status_t indexer_want(indexer_t *indexer, const query_t *query, bool insist, nanos_t now);

/* A attempt for a child that may browse, or NULL. *query lasts as long as the attempt. */
attempt_t *indexer_start_attempt(indexer_t *indexer, query_t *query, nanos_t now);

/* A part of the reply to that attempt. */
void indexer_feed(indexer_t *indexer, attempt_t *attempt, bytes_t part);

/* What became of a backup that was wanted. */
typedef struct {
    uint64_t backup; /* its backup_hash, or 0 while there is more to do */
    status_t status; /* for the requests that insisted */
    problem_t problem;
} index_outcome_t;

/* Follows each attempt, whether its reply came `whole` or its child was lost. */
index_outcome_t indexer_end_attempt(indexer_t *indexer, attempt_t *attempt, bool whole,
                                    time_t wall_clock, nanos_t now);

uint64_t indexer_built(const indexer_t *indexer);
