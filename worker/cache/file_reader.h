/* Reads burp's reply to `p:*` into a file index as it streams past. Only its start is kept. */
#pragma once

#include "worker/burp/reply_offsets.h"
#include "worker/cache/index_builder.h"

typedef struct file_reader file_reader_t;

typedef enum {
    FILES_READ,
    FILES_TOO_MANY, /* for `max_files` or `max_size` */
    FILES_ODD,      /* valid JSON, but not what an index can hold */
    FILES_INVALID,
} files_outcome_t;

file_reader_t *file_reader_new(size_t max_files, size_t max_size);
void file_reader_destroy(file_reader_t **reader);

void file_reader_feed(file_reader_t *reader, bytes_t part);

/* The memory that it takes so far. */
size_t file_reader_size(const file_reader_t *reader);

/* At the reply's end. With FILES_READ, index->blocks is the caller's to release. */
MUST_CHECK files_outcome_t file_reader_finish(file_reader_t *reader, file_index_t *index);

/* The entries that it has read. */
size_t file_reader_count(const file_reader_t *reader);

/* The backup that the reply is about, for the caller to free. NULL if it had no listing. */
MUST_CHECK offsets_t *file_reader_offsets(const file_reader_t *reader);
