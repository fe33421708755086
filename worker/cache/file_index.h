/* All the directories of one backup, each as burp lists it, in about 25 bytes a file.
 *
 * Each directory that has anything in it is a block of packed entries, in one page or more. A
 * finished index never changes, so any thread may read it.
 *
 * Indexes are saved as they are, so a change to their packing needs a new FORMAT in index_file.c.
 */
#pragma once

#include "base/clock.h"
#include "worker/cache/file_record.h"

/* A page is a run of items that each start with one of these. */
typedef enum {
    TAG_END,
    TAG_ENTRY,     /* a packed record */
    TAG_BELOW,     /* two varints: the index_block_t of the entry before it */
    TAG_NEXT_PAGE, /* a size_t: the offset at which the block goes on */
} index_tag_t;

typedef struct {
    size_t offset;
    size_t printed_size; /* of its entries as JSON, with commas between. 0 if there is no block */
} index_block_t;

typedef struct {
    blob_t *blocks;
    index_block_t top; /* of the empty path */
} file_index_t;

/* An index, and what it was made from. */
typedef struct {
    file_index_t index;
    nanos_t asked_at;
    int64_t timestamp; /* of the backup */
    size_t entries;    /* in the backup */
} cached_index_t;

/* Where a path leads. */
typedef struct {
    enum {
        PATH_FOUND,
        PATH_MISSING,
        PATH_AMBIGUOUS, /* the manifest's order is so odd that only burp can tell */
        PATH_UNKNOWN,   /* the search ran out of steps */
    } outcome;
    index_block_t block;
    record_t entry; /* its name is ".", and its link points into the index */
} index_place_t;

/* Reads at most `max_steps` entries. The path is as query_trim_path leaves it. */
index_place_t file_index_find(const file_index_t *index, bytes_t path, size_t max_steps);

/* Reads one block. */
typedef struct {
    const char *blocks;
    const char *at; /* NULL at the end */
    record_context_t context;
    record_t entry;      /* its name points into the cursor */
    index_block_t below; /* the entry's own block */
} index_cursor_t;

void index_cursor_open(index_cursor_t *cursor, const file_index_t *index, index_block_t block);

/* Moves to the next entry. False at the end. */
bool index_cursor_next(index_cursor_t *cursor);

/* Removes and returns a path's first name. "/" is a name at the top, and only there. *more says
 * whether a slash followed. */
bytes_t index_take_name(bytes_t *path, bool at_top, bool *more);
