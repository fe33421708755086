#include "worker/cache/file_index.h"

#include <sys/stat.h>

#include "base/runtime/alloc.h"

enum { DEPTH_MAX = 4096 };

/* A block is a run of these. BELOW has the offset of the block of the entry before it. */
enum { TAG_END, TAG_ENTRY, TAG_BELOW };

/* A directory whose block is still growing. It is named by the last entry of the one above. */
typedef struct {
    blob_t *block;
    record_context_t last;
    blob_t *last_link;
    bool last_was_itself; /* and not a stand-in */
} level_t;

struct file_index {
    blob_t *blocks;
    size_t top; /* the offset of the block of the empty path */
    level_t *levels;
    size_t depth;       /* the levels that are open */
    size_t level_count; /* the levels that have been made */
};

/* Removes and returns the path's first name. "/" is a name at the top, and only there. */
static bytes_t take_name(bytes_t *path, bool at_top, bool *more)
{
    bytes_t name =
        at_top && bytes_start_with(*path, "/") ? bytes_of("/") : bytes_take_until(path, '/');
    *more = bytes_skip(path, "/");
    return name;
}

static void open_level(file_index_t *index)
{
    if (index->depth == index->level_count) {
        index->levels = must_grow(index->levels, index->level_count, sizeof(level_t));
        index->levels[index->level_count++] =
            (level_t){.block = blob_new(), .last_link = blob_new()};
    }
    level_t *level = &index->levels[index->depth++];
    memset(level->last.numbers, 0, sizeof level->last.numbers);
    level->last.name_size = level->block->size = 0;
}

static bool close_level(file_index_t *index)
{
    blob_t *block = index->levels[--index->depth].block;
    index->top = index->blocks->size;
    if (!blob_append(index->blocks, blob_bytes(block)) || !varint_pack(index->blocks, TAG_END))
        return false;
    blob_t *above = index->depth ? index->levels[index->depth - 1].block : NULL;
    return !above || (varint_pack(above, TAG_BELOW) && varint_pack(above, index->top));
}

static bool is_last(const level_t *level, bytes_t name)
{
    return bytes_equal(name, (bytes_t){level->last.name, level->last.name_size});
}

/* Lists `entry` under `name` at a level, unless that repeats the last name there. */
static bool list_at(file_index_t *index, size_t at, bytes_t name, record_t entry, bool stands_in)
{
    if (is_last(&index->levels[at], name))
        return true;
    while (index->depth > at + 1)
        if (!close_level(index))
            return false;
    entry.name = name;
    if (stands_in)
        entry.numbers[RECORD_MODE] = (entry.numbers[RECORD_MODE] & ~(int64_t)S_IFMT) | S_IFDIR;
    level_t *level = &index->levels[at];
    level->last_was_itself = !stands_in;
    level->last_link->size = 0;
    return blob_append(level->last_link, entry.link) && varint_pack(level->block, TAG_ENTRY) &&
           record_pack(level->block, &level->last, &entry);
}

/* Opens the level below the last entry of level `at`, starting it with that entry as ".". */
static bool descend(file_index_t *index, size_t at)
{
    if (index->depth > at + 1)
        return true;
    if (index->depth == DEPTH_MAX)
        return false;
    open_level(index);
    const level_t *above = &index->levels[at];
    record_t itself = {.link = blob_bytes(above->last_link)};
    memcpy(itself.numbers, above->last.numbers, sizeof itself.numbers);
    return !above->last_was_itself || list_at(index, at + 1, bytes_of("."), itself, false);
}

bool file_index_add(file_index_t *index, const record_t *entry)
{
    bytes_t rest = entry->name;
    for (size_t at = 0;; at++) {
        bool more;
        bytes_t name = take_name(&rest, at == 0, &more);
        if (!name.size || bytes_are(name, ".") || !list_at(index, at, name, *entry, more))
            return false;
        if (!more && index->depth == at + 1)
            return true;
        if (!descend(index, at))
            return false;
        if (!rest.size) /* as in "/" and "C:/" */
            return list_at(index, at + 1, bytes_of("."), *entry, bytes_are(name, "/"));
    }
}

static void free_levels(file_index_t *index)
{
    for (size_t i = 0; i < index->level_count; i++) {
        blob_release(&index->levels[i].block);
        blob_release(&index->levels[i].last_link);
    }
    free(index->levels);
    index->levels = NULL;
    index->level_count = 0;
}

bool file_index_finish(file_index_t *index)
{
    while (index->depth)
        if (!close_level(index))
            return false;
    free_levels(index);
    blob_trim(index->blocks);
    return true;
}

file_index_t *file_index_new(void)
{
    file_index_t *index = NEW(file_index_t);
    index->blocks = blob_new();
    open_level(index);
    return index;
}

void file_index_destroy(file_index_t **index)
{
    if (!*index)
        return;
    free_levels(*index);
    blob_release(&(*index)->blocks);
    free(*index);
    *index = NULL;
}

size_t file_index_size(const file_index_t *index)
{
    size_t size = sizeof *index + index->blocks->size;
    for (size_t i = 0; i < index->level_count; i++)
        size += sizeof(level_t) + index->levels[i].block->capacity;
    return size;
}

typedef struct {
    const char *at;
    record_context_t context;
    record_t entry;
    const char *below; /* the entry's own block, or NULL */
} cursor_t;

static bool advance(const file_index_t *index, cursor_t *cursor)
{
    if (*cursor->at++ == TAG_END)
        return false;
    cursor->entry = record_unpack(&cursor->at, &cursor->context);
    cursor->below = NULL;
    if (*cursor->at == TAG_BELOW) {
        cursor->at++;
        cursor->below = index->blocks->data + varint_unpack(&cursor->at);
    }
    return true;
}

/* Counts the entries of that name in a block, and describes the last. */
static size_t search(const file_index_t *index, const char **block, bytes_t name, record_t *entry)
{
    size_t found = 0;
    cursor_t cursor = {.at = *block};
    for (*block = NULL; cursor.at && !bytes_are(name, ".") && advance(index, &cursor);) {
        if (bytes_equal(cursor.entry.name, name)) {
            found++;
            *entry = cursor.entry;
            *block = cursor.below;
        }
    }
    return found;
}

static bool print_block(const file_index_t *index, const char *block, blob_t *out, size_t max_size)
{
    const char *comma = "";
    for (cursor_t cursor = {.at = block}; advance(index, &cursor); comma = ",")
        if (!blob_append(out, bytes_of(comma)) || !record_print(out, &cursor.entry) ||
            out->size > max_size)
            return false;
    return true;
}

static bool print_entries(const file_index_t *index, bytes_t path, blob_t *out, size_t max_size)
{
    const char *block = index->blocks->data + index->top;
    record_t entry = {0};
    for (bool more, at_top = true; path.size; at_top = false) {
        size_t found = search(index, &block, take_name(&path, at_top, &more), &entry);
        if (found != 1)
            return found == 0;
    }
    entry.name = bytes_of(".");
    return block ? print_block(index, block, out, max_size) : record_print(out, &entry);
}

bool file_index_list(const file_index_t *index, bytes_t path, blob_t *out, size_t max_size)
{
    return blob_append(out, bytes_of(",\"browse\":{\"directory\":")) &&
           record_print_string(out, path) && blob_append(out, bytes_of(",\"entries\":[")) &&
           print_entries(index, path, out, max_size) && blob_append(out, bytes_of("]}"));
}
