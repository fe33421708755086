/* Reads the long lists in replies an item at a time. A tree of a directory's entries would take
 * ten times the memory of their text. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"

/* The array called `name` in a backup's `browse` or `logs`, with its brackets. Empty if the reply
 * has none, or is not JSON. */
bytes_t scan_find_list(bytes_t reply, bytes_t name);

/* What a callback is given is valid only until it returns. */
typedef void string_fn(void *arg, bytes_t string);

/* Calls `fn` for each string of an array. */
void scan_strings(bytes_t list, string_fn *fn, void *arg);

/* A file of any type in a backup. What its JSON leaves out is "" or 0. */
typedef struct {
    const char *name; /* in a row of `walk`, the whole path */
    const char *link;
    int64_t mode, uid, gid, size, mtime;
} entry_t;

typedef void entry_fn(void *arg, const entry_t *entry);

/* Calls `fn` for each of burp's array of entries, or for each row in a chunk of `walk`.
 * `name_key` is the member that holds the name. Returns false if the text is not JSON. */
bool scan_entries(bytes_t text, const char *name_key, entry_fn *fn, void *arg);
