#include "worker/cache/file_index.h"

bytes_t index_take_name(bytes_t *path, bool at_top, bool *more)
{
    bytes_t name =
        at_top && bytes_start_with(*path, "/") ? bytes_of("/") : bytes_take_until(path, '/');
    *more = bytes_skip(path, "/");
    return name;
}

void index_cursor_open(index_cursor_t *cursor, const file_index_t *index, index_block_t block)
{
    *cursor = (index_cursor_t){index->blocks->data};
    cursor->at = block.printed_size ? cursor->blocks + block.offset : NULL;
}

bool index_cursor_next(index_cursor_t *cursor)
{
    if (cursor->at && *cursor->at == TAG_NEXT_PAGE) {
        size_t offset;
        memcpy(&offset, cursor->at + 1, sizeof offset);
        cursor->at = cursor->blocks + offset;
    }
    if (!cursor->at || *cursor->at++ == TAG_END) {
        cursor->at = NULL;
        return false;
    }
    cursor->entry = record_unpack(&cursor->at, &cursor->context);
    cursor->below = (index_block_t){0};
    if (*cursor->at == TAG_BELOW) {
        cursor->at++;
        cursor->below.offset = (size_t)varint_unpack(&cursor->at);
        cursor->below.printed_size = (size_t)varint_unpack(&cursor->at);
    }
    return true;
}

/* Moves from a directory to the entry of that name. It reads the whole block, since a manifest that
 * is out of order can list a name twice. */
static void descend(const file_index_t *index, index_place_t *place, bytes_t name, size_t *steps)
{
    index_cursor_t cursor;
    index_cursor_open(&cursor, index, place->block);
    *place = (index_place_t){PATH_MISSING};
    while (!bytes_are(name, ".") && index_cursor_next(&cursor)) {
        if ((*steps)-- == 0) {
            place->outcome = PATH_UNKNOWN;
            return;
        }
        if (bytes_equal(cursor.entry.name, name))
            *place = (index_place_t){place->outcome == PATH_MISSING ? PATH_FOUND : PATH_AMBIGUOUS,
                                     cursor.below, cursor.entry};
    }
}

index_place_t file_index_find(const file_index_t *index, bytes_t path, size_t max_steps)
{
    index_place_t place = {index->top.printed_size ? PATH_FOUND : PATH_MISSING, index->top};
    for (bool more, at_top = true; path.size && place.outcome == PATH_FOUND; at_top = false)
        descend(index, &place, index_take_name(&path, at_top, &more), &max_steps);
    place.entry.name = bytes_of(".");
    return place;
}
