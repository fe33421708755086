#include "worker/cache/index_builder.h"

#include <sys/stat.h>

#include "base/runtime/alloc.h"

enum {
    DEPTH_MAX = 4096,
    PAGE_SIZE_MAX =
        64 * 1024, /* so that closing a huge directory copies no more than a small one */
};

/* A directory whose block is still growing. It is named by the last entry of the one above. */
typedef struct {
    blob_t *block;       /* its last page, which is not among the blocks yet */
    index_block_t whole; /* where its first page is, and the size of its entries as JSON */
    size_t next_at;      /* where the page before this one wants this one's offset, or 0 */
    record_context_t last;
    blob_t *last_link;
    bool last_was_itself; /* and not a stand-in */
} level_t;

struct index_builder {
    blob_t *blocks;
    level_t *levels;
    size_t depth;       /* the levels that are open */
    size_t level_count; /* the levels that have been made */
};

static void open_level(index_builder_t *builder)
{
    if (builder->depth == builder->level_count) {
        builder->levels = must_grow(builder->levels, builder->level_count, sizeof(level_t));
        builder->levels[builder->level_count++] =
            (level_t){.block = blob_new(), .last_link = blob_new()};
    }
    level_t *level = &builder->levels[builder->depth++];
    memset(level->last.numbers, 0, sizeof level->last.numbers);
    level->last.name_size = level->block->size = level->next_at = 0;
    level->whole = (index_block_t){0};
}

/* Moves the level's page to the blocks, and ends it with `tag`. */
static bool flush_page(index_builder_t *builder, level_t *level, index_tag_t tag)
{
    size_t offset = builder->blocks->size;
    if (level->next_at)
        memcpy(builder->blocks->data + level->next_at, &offset, sizeof offset);
    else
        level->whole.offset = offset;
    bool fits =
        blob_append(builder->blocks, blob_bytes(level->block)) && varint_pack(builder->blocks, tag);
    level->block->size = 0;
    level->next_at = builder->blocks->size;
    return fits && (tag == TAG_END ||
                    blob_append(builder->blocks, (bytes_t){(char *)&offset, sizeof offset}));
}

static bool close_level(index_builder_t *builder)
{
    level_t *level = &builder->levels[--builder->depth];
    if (!flush_page(builder, level, TAG_END))
        return false;
    blob_t *above = builder->depth ? level[-1].block : NULL;
    return !above || (varint_pack(above, TAG_BELOW) && varint_pack(above, level->whole.offset) &&
                      varint_pack(above, level->whole.printed_size));
}

static bool is_last(const level_t *level, bytes_t name)
{
    return bytes_equal(name, (bytes_t){level->last.name, level->last.name_size});
}

/* Lists `entry` under `name` at a level, unless that repeats the last name there. */
static bool list_at(index_builder_t *builder, size_t at, bytes_t name, record_t entry,
                    bool stands_in)
{
    if (is_last(&builder->levels[at], name))
        return true;
    while (builder->depth > at + 1)
        if (!close_level(builder))
            return false;
    entry.name = name;
    if (stands_in)
        entry.numbers[RECORD_MODE] = (entry.numbers[RECORD_MODE] & ~(int64_t)S_IFMT) | S_IFDIR;
    level_t *level = &builder->levels[at];
    if (level->block->size >= PAGE_SIZE_MAX && !flush_page(builder, level, TAG_NEXT_PAGE))
        return false;
    level->whole.printed_size += (level->whole.printed_size > 0) + record_printed_size(&entry);
    level->last_was_itself = !stands_in;
    level->last_link->size = 0;
    return blob_append(level->last_link, entry.link) && varint_pack(level->block, TAG_ENTRY) &&
           record_pack(level->block, &level->last, &entry);
}

/* Opens the level below the last entry of level `at`, starting it with that entry as ".". */
static bool descend(index_builder_t *builder, size_t at)
{
    if (builder->depth > at + 1)
        return true;
    if (builder->depth == DEPTH_MAX)
        return false;
    open_level(builder);
    const level_t *above = &builder->levels[at];
    record_t itself = {.link = blob_bytes(above->last_link)};
    memcpy(itself.numbers, above->last.numbers, sizeof itself.numbers);
    return !above->last_was_itself || list_at(builder, at + 1, bytes_of("."), itself, false);
}

bool index_builder_add(index_builder_t *builder, const record_t *entry)
{
    bytes_t rest = entry->name;
    for (size_t at = 0;; at++) {
        bool more;
        bytes_t name = index_take_name(&rest, at == 0, &more);
        if (!name.size || bytes_are(name, ".") || !list_at(builder, at, name, *entry, more))
            return false;
        if (!more && builder->depth == at + 1)
            return true;
        if (!descend(builder, at))
            return false;
        if (!rest.size) /* as in "/" and "C:/" */
            return list_at(builder, at + 1, bytes_of("."), *entry, bytes_are(name, "/"));
    }
}

bool index_builder_finish(index_builder_t *builder, file_index_t *index)
{
    while (builder->depth)
        if (!close_level(builder))
            return false;
    blob_trim(builder->blocks);
    *index = (file_index_t){blob_share(builder->blocks), builder->levels[0].whole};
    return true;
}

index_builder_t *index_builder_new(void)
{
    index_builder_t *builder = NEW(index_builder_t);
    builder->blocks = blob_new();
    open_level(builder);
    return builder;
}

void index_builder_destroy(index_builder_t **builder)
{
    if (!*builder)
        return;
    for (size_t i = 0; i < (*builder)->level_count; i++) {
        blob_release(&(*builder)->levels[i].block);
        blob_release(&(*builder)->levels[i].last_link);
    }
    free((*builder)->levels);
    blob_release(&(*builder)->blocks);
    free(*builder);
    *builder = NULL;
}

size_t index_builder_size(const index_builder_t *builder)
{
    size_t size = sizeof *builder + builder->blocks->size;
    for (size_t i = 0; i < builder->level_count; i++)
        size += sizeof(level_t) + builder->levels[i].block->capacity;
    return size;
}
