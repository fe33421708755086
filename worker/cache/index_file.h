/* The format of a saved index: a header with a checksum, then the blocks as they are in memory.
 *
 * The index's reader trusts its bytes, so a file is used only if it is exactly what was written, on
 * the same kind of machine, and under the same label. */
#pragma once

#include "base/problem.h"
#include "worker/cache/file_index.h"

/* What an index is of. */
typedef struct {
    const char *origin; /* the burp server's address */
    const char *backup; /* stands for the client, the number and the timestamp */
} index_label_t;

size_t index_file_size(const file_index_t *index);

/* `entries` is the number of entries in the backup. On failure, errno is set. */
MUST_CHECK bool index_file_write(FILE *file, index_label_t label, const file_index_t *index,
                                 size_t entries);

/* Reads a file that should have `size` bytes. The problem has the file as its subject: "is ...". */
MUST_CHECK bool index_file_read(FILE *file, size_t size, index_label_t label, file_index_t *index,
                                size_t *entries, problem_t *problem);
