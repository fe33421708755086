/* Keeps file indexes on disk, so that they outlast a restart or an eviction.
 *
 * The list of files is in memory, so a lookup learns at once whether a backup has one. A thread of
 * its own reads and writes them, in order. The least recently used files are deleted to stay within
 * settings_max_saved_indexes, and so is any that has not been used for 30 days.
 *
 * In each call, the query stands for its client and backup number. */
#pragma once

#include "worker/cache/index_store.h"
#include "worker/common/context.h"

typedef struct saved_indexes saved_indexes_t;

typedef struct {
    index_stat_t file;
    nanos_t asked_at; /* LONG_AGO if an earlier run saved it */
    size_t entries;   /* 0 if an earlier run saved it, until it has been read */
} saved_index_t;

saved_indexes_t *saved_indexes_new(context_t *context, nanos_t now);

/* Only after context->disk has been destroyed. */
void saved_indexes_destroy(saved_indexes_t **saved);

/* Deletes what is too old or no longer fits, and tries again to open the directory if need be. */
void saved_indexes_tick(saved_indexes_t *saved, nanos_t now);

/* NULL if there is none. It lasts until the next call that may add or delete one. */
const saved_index_t *saved_indexes_find(saved_indexes_t *saved, const query_t *query);

/* Saves it if there is room, in place of any other for that number. */
void saved_indexes_put(saved_indexes_t *saved, const query_t *query, const cached_index_t *cached);

/* Notes that the index has been used. */
void saved_indexes_touch(saved_indexes_t *saved, const query_t *query);

void saved_indexes_forget(saved_indexes_t *saved, const query_t *query);

/* `cached` lasts for the call. It is NULL if the file has been forgotten meanwhile, or can't be
 * used: then it has been logged and deleted. */
typedef void saved_read_fn(void *arg, const cached_index_t *cached, nanos_t now);

/* Reads a file that saved_indexes_find has just given. `done` is called later, unless `saved` is
 * destroyed first. */
void saved_indexes_read(saved_indexes_t *saved, const saved_index_t *index, saved_read_fn *done,
                        void *arg);
