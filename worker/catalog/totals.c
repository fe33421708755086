#include "worker/catalog/totals.h"

#include <sys/stat.h>

typedef uint64_t sums_t[TOTAL_NUMBERS];

/* A directory whose contents are passing by. */
typedef struct {
    size_t path_size;
    sums_t *changes; /* for each slot, from the slot before. So a span costs two additions */
} level_t;

struct totals {
    tree_writer_t *tree;
    uint32_t slots;
    blob_t *path; /* of the deepest level */
    level_t *levels;
    size_t depth;
    entry_t entry;
};

static void enter(totals_t *totals, bytes_t path)
{
    blob_add(totals->path, bytes_after(path, totals->path->size));
    totals->levels = must_grow(totals->levels, totals->depth, sizeof(level_t));
    totals->levels[totals->depth++] =
        (level_t){path.size, must(calloc(totals->slots + 1, sizeof(sums_t)))};
}

static void leave(totals_t *totals)
{
    level_t *level = &totals->levels[--totals->depth], *parent = totals->depth ? level - 1 : NULL;
    entry_t *entry = &totals->entry;
    entry->path = blob_bytes(totals->path);
    entry->count = 0;
    version_t sum = {0};
    for (uint32_t slot = 0; slot < totals->slots; slot++) {
        for (size_t i = 0; i < TOTAL_NUMBERS; i++) {
            sum.numbers[i] = (int64_t)((uint64_t)sum.numbers[i] + level->changes[slot][i]);
            if (parent)
                parent->changes[slot][i] += level->changes[slot][i];
        }
        if (sum.numbers[TOTAL_ENTRIES])
            entry_add(entry, slot, slot, &sum);
    }
    tree_write(totals->tree, entry);
    free(level->changes);
    totals->path->size = parent ? parent->path_size : 0;
}

totals_t *totals_new(frame_writer_t *out, uint32_t slots)
{
    totals_t *totals = NEW(totals_t);
    *totals = (totals_t){tree_writer_new(out, false), slots, blob_new()};
    enter(totals, (bytes_t){0});
    return totals;
}

/* Adds the entry's spans as a directory, or else its others, to the deepest level. */
static void count(totals_t *totals, const entry_t *entry, bool as_directory)
{
    for (const span_t *span = entry->spans; span < entry->spans + entry->count; span++) {
        const int64_t *numbers = span->version.numbers;
        if (S_ISDIR(numbers[VERSION_MODE]) != as_directory)
            continue;
        if (as_directory && totals->path->size < entry->path.size)
            enter(totals, entry->path);
        bool is_file = S_ISREG(numbers[VERSION_MODE]);
        sums_t amounts = {is_file ? (uint64_t)numbers[VERSION_SIZE] : 0, is_file, 1};
        sums_t *changes = totals->levels[totals->depth - 1].changes;
        for (size_t i = 0; i < TOTAL_NUMBERS; i++) {
            changes[span->first][i] += amounts[i];
            changes[span->last + 1][i] -= amounts[i];
        }
    }
}

void totals_add(totals_t *totals, const entry_t *entry)
{
    while (!path_is_within(entry->path, blob_bytes(totals->path)))
        leave(totals);
    bytes_t below;
    while ((below = path_descend(entry->path, blob_bytes(totals->path))).size < entry->path.size)
        enter(totals, below);
    count(totals, entry, false);
    count(totals, entry, true);
}

blob_t *totals_finish(totals_t **totals_p)
{
    totals_t *totals = *totals_p;
    while (totals->depth)
        leave(totals);
    blob_t *root = tree_finish(&totals->tree);
    blob_release(&totals->path);
    entry_clear(&totals->entry);
    free(totals->levels);
    free(totals);
    *totals_p = NULL;
    return root;
}
