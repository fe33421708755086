#include "worker/catalog/tree.h"

/* Branches that end before this path are passed over. */
typedef struct {
    bytes_t path;
    path_order_fn *precedes; /* NULL for none */
} goal_t;

void tree_cursor_open(tree_cursor_t *cursor, frame_reader_t *frames, bytes_t root, uint32_t slots)
{
    *cursor = (tree_cursor_t){
        .frames = frames,
        .slots = slots,
        .root = {{root}},
        .page = {.content = blob_new()},
        .block = {.content = blob_new()},
        .context = {blob_new()},
    };
}

void tree_cursor_close(tree_cursor_t *cursor)
{
    entry_clear(&cursor->entry);
    blob_release(&cursor->page.content);
    blob_release(&cursor->block.content);
    blob_release(&cursor->context.path);
    *cursor = (tree_cursor_t){0};
}

/* Takes the parent's next branch, and reads its frame into `child` if that may be of use. */
static void descend(tree_cursor_t *cursor, tree_node_t *parent, tree_node_t *child, goal_t goal)
{
    frame_t frame = frame_unpack(&parent->in);
    child->last = unpack_string(&parent->in);
    bytes_t trigrams = unpack_string(&parent->in);
    cursor->frames->is_damaged |= parent->in.has_failed;
    if ((!goal.precedes || !goal.precedes(child->last, goal.path)) &&
        (!cursor->needed || trigrams_cover(trigrams, cursor->needed)))
        child->in = frame_read(cursor->frames, frame, child->content);
}

static bool advance(tree_cursor_t *cursor, goal_t goal)
{
    while (!cursor->block.in.rest.size) {
        entry_context_reset(&cursor->context);
        if (cursor->page.in.rest.size)
            descend(cursor, &cursor->page, &cursor->block, goal);
        else if (cursor->root.in.rest.size)
            descend(cursor, &cursor->root, &cursor->page, goal);
        else
            return cursor->has_entry = false;
    }
    cursor->has_entry =
        entry_unpack(&cursor->block.in, &cursor->context, cursor->slots, &cursor->entry);
    cursor->frames->is_damaged |= !cursor->has_entry;
    return cursor->has_entry;
}

bool tree_next(tree_cursor_t *cursor)
{
    return advance(cursor, (goal_t){0});
}

bool tree_seek(tree_cursor_t *cursor, bytes_t path, path_order_fn *precedes)
{
    if (cursor->page.in.rest.size && precedes(cursor->page.last, path))
        cursor->page.in.rest.size = 0;
    if (cursor->block.in.rest.size && precedes(cursor->block.last, path))
        cursor->block.in.rest.size = 0;
    while (!cursor->has_entry || precedes(cursor->entry.path, path))
        if (!advance(cursor, (goal_t){path, precedes}))
            return false;
    return true;
}

const entry_t *tree_find(tree_cursor_t *cursor, bytes_t path)
{
    bool is_there = tree_seek(cursor, path, path_precedes) && bytes_equal(cursor->entry.path, path);
    return is_there ? &cursor->entry : NULL;
}
