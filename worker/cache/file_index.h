/* All the directories of one backup, each listed as burp lists it, in about 25 bytes a file.
 *
 * burp lists a directory by going through the whole manifest in order:
 *
 *  - An entry that is the directory itself is listed as ".", even if it is a file.
 *  - An entry below it gives its next name, unless that repeats the name just listed.
 *  - An entry that lies deeper stands in for a parent that was not saved, with its own numbers and
 *    link, but with the type of a directory.
 *  - The empty path holds "/", or a Windows client's drives.
 *
 * The index applies those rules as the entries stream in, and keeps one packed block for each
 * directory that has anything below it. It never sorts. */
#pragma once

#include "worker/cache/file_record.h"

typedef struct file_index file_index_t;

file_index_t *file_index_new(void);
void file_index_destroy(file_index_t **index);

/* Takes the entries of `p:*` in their order, each named by its whole path. False if the index
 * can't hold this one: then it is of no use. */
MUST_CHECK bool file_index_add(file_index_t *index, const record_t *entry);
MUST_CHECK bool file_index_finish(file_index_t *index);

size_t file_index_size(const file_index_t *index);

/* Appends the member `,"browse":{...}` for a path as query_parse leaves it. False if `out` would
 * exceed `max_size`, or if the manifest's order was so odd that only burp can tell. */
MUST_CHECK bool file_index_list(const file_index_t *index, bytes_t path, blob_t *out,
                                size_t max_size);
