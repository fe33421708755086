/* Builds a file index from the entries of `p:*`, as they stream in.
 *
 * burp lists a directory by going through the whole manifest in order:
 *
 *  - An entry that is the directory itself is listed as ".", even if it is a file.
 *  - An entry below it gives its next name, unless that repeats the name just listed.
 *  - An entry that lies deeper stands in for a parent that was not saved, with its own numbers and
 *    link, but with the type of a directory.
 *  - The empty path holds "/", or a Windows client's drives.
 *
 * The builder applies those rules to all directories at once. It never sorts. */
#pragma once

#include "worker/cache/file_index.h"

typedef struct index_builder index_builder_t;

index_builder_t *index_builder_new(void);
void index_builder_destroy(index_builder_t **builder);

/* Takes the entries in their order, each named by its whole path. False if an index can't hold
 * this one: the builder is then of no further use. */
MUST_CHECK bool index_builder_add(index_builder_t *builder, const record_t *entry);

/* On success, index->blocks is the caller's to release. */
MUST_CHECK bool index_builder_finish(index_builder_t *builder, file_index_t *index);

/* The memory that it takes so far. */
size_t index_builder_size(const index_builder_t *builder);
