/* Entries in order of path, in a B-tree of three levels that is written once and never changed.
 *
 * A block is a frame with up to 512 entries. A page is a frame with a branch for each of up to 256
 * blocks, and the root has a branch for each page. A branch holds the frame, the last path in it,
 * and for a block perhaps its trigrams. */
#pragma once

#include "worker/catalog/entry.h"
#include "worker/catalog/frame.h"
#include "worker/catalog/path.h"
#include "worker/catalog/trigrams.h"

typedef struct tree_writer tree_writer_t;

tree_writer_t *tree_writer_new(frame_writer_t *out, bool is_searched);

/* Entries must come in the order in which the tree is to be read. */
void tree_write(tree_writer_t *writer, const entry_t *entry);

/* Writes what is left, destroys the writer, and returns the root. */
MUST_CHECK blob_t *tree_finish(tree_writer_t **writer);

typedef struct {
    unpacker_t in; /* what has not been read yet */
    blob_t *content;
    bytes_t last; /* the last path in it */
} tree_node_t;

/* Reads a tree forwards. It ends early if it meets damage, which it notes in the frame reader. */
typedef struct {
    entry_t entry; /* it lasts until the cursor moves */
    bool has_entry;
    const trigrams_t *needed; /* if set, blocks that lack these are passed over */

    frame_reader_t *frames;
    uint32_t slots;
    tree_node_t root, page, block;
    entry_context_t context;
} tree_cursor_t;

/* It starts before the first entry. The root must outlive it. */
void tree_cursor_open(tree_cursor_t *cursor, frame_reader_t *frames, bytes_t root, uint32_t slots);

/* Does nothing to a cursor that is all zeroes. */
void tree_cursor_close(tree_cursor_t *cursor);

/* These return has_entry. */
bool tree_next(tree_cursor_t *cursor);

/* Moves on until the entry does not precede `path`, which must not point into the cursor. */
bool tree_seek(tree_cursor_t *cursor, bytes_t path, path_order_fn *precedes);

/* Moves on to that path in a tree that is in burp's order. NULL if it is not there. */
const entry_t *tree_find(tree_cursor_t *cursor, bytes_t path);
