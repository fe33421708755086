/* The directory data_dir/indexes, with a file for each saved index.
 *
 * All calls but the first three wait for the disk, and are for one thread at a time. Nothing is
 * synced: a file that a power cut has spoilt fails its checksum, and burp can give it again. */
#pragma once

#include <time.h>

#include "conf/settings.h"
#include "proto/query.h"
#include "worker/cache/file_index.h"

typedef struct index_store index_store_t;

/* A hash of a client's name and a backup's number, in hex. */
typedef struct {
    char text[32 + 1];
} index_key_t;

/* A file, whose name is KEY-TIMESTAMP. */
typedef struct {
    index_key_t key;
    int64_t timestamp; /* of the backup */
    size_t size;
    struct timespec used_at; /* its mtime */
} index_stat_t;

index_key_t index_key_of(const query_t *query);

index_store_t *index_store_new(const settings_t *settings);
void index_store_destroy(index_store_t **store);

/* Locks the directory, deletes an unfinished draft, and lists the files, least recently used first.
 * The caller frees *files. The calls below are for a store that has been opened. */
MUST_CHECK bool index_store_open(index_store_t *store, const char *burp_conf, index_stat_t **files,
                                 size_t *count, problem_t *problem);

/* These two fail if `burp_conf` no longer names the server that it first did. Children of both
 * servers may be running then, so nobody can tell which of them an index is from. */
MUST_CHECK bool index_store_write(index_store_t *store, const char *burp_conf,
                                  const index_stat_t *file, const file_index_t *index,
                                  size_t entries, problem_t *problem);
MUST_CHECK bool index_store_read(index_store_t *store, const char *burp_conf,
                                 const index_stat_t *file, file_index_t *index, size_t *entries,
                                 problem_t *problem);

MUST_CHECK bool index_store_delete(index_store_t *store, const index_stat_t *file,
                                   problem_t *problem);

/* Sets the file's mtime to now, if it can. */
void index_store_touch(index_store_t *store, const index_stat_t *file);
