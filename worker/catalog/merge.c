#include "worker/catalog/merge.h"

#include "worker/catalog/totals.h"

typedef struct {
    uint32_t *kept_before; /* for each old slot and one more: how many before it are kept */
    uint32_t added;        /* the new backup's slot, or else UINT32_MAX */
} renumbering_t;

static renumbering_t renumber(const merge_t *merge)
{
    const backup_set_t *old = merge->old ? &merge->old->summary.backups : &(backup_set_t){0};
    uint32_t *kept_before = must(calloc(old->count + 1, sizeof *kept_before));
    for (uint32_t slot = 0; slot < old->count; slot++)
        kept_before[slot + 1] = kept_before[slot] + backup_set_has(merge->backups, old->keys[slot]);
    return (renumbering_t){
        kept_before, merge->spool ? backup_set_place(merge->backups, merge->added) : UINT32_MAX};
}

/* Adds what the old entry was in the kept backups from `from` up to `until`, `shift` slots later.
 */
static void carry_over(entry_t *merged, const entry_t *old, const uint32_t *kept_before,
                       uint32_t from, uint32_t until, uint32_t shift)
{
    for (size_t i = 0; old && i < old->count; i++) {
        const span_t *span = &old->spans[i];
        uint32_t first = MAX(kept_before[span->first], from);
        uint32_t end = MIN(kept_before[span->last + 1], until);
        if (first < end)
            entry_add(merged, first + shift, end - 1 + shift, &span->version);
    }
}

/* One of the two entries may be NULL. */
static void combine(entry_t *merged, const entry_t *old, const entry_t *new, renumbering_t slots)
{
    merged->path = old ? old->path : new->path;
    merged->count = 0;
    carry_over(merged, old, slots.kept_before, 0, slots.added, 0);
    if (new)
        entry_add(merged, slots.added, slots.added, &new->spans[0].version);
    carry_over(merged, old, slots.kept_before, slots.added, UINT32_MAX, 1);
}

void merge_write(const merge_t *merge, frame_writer_t *out)
{
    summary_t summary = {merge->burp_client, *merge->backups};
    tree_writer_t *paths = tree_writer_new(out, true);
    totals_t *totals = totals_new(out, merge->backups->count);
    renumbering_t slots = renumber(merge);
    entry_t merged = {0};
    tree_cursor_t cursor = {0};
    if (merge->old) {
        catalog_file_read(merge->old, merge->old->summary.paths, &cursor);
        tree_next(&cursor);
    }
    const entry_t *new = merge->spool ? spool_next(merge->spool) : NULL;
    while ((cursor.has_entry || new) && !out->has_failed && !*merge->cancelled) {
        const entry_t *old = cursor.has_entry ? &cursor.entry : NULL;
        bool in_both = old && new &&bytes_equal(old->path, new->path);
        bool takes_old = in_both || !new || (old && path_precedes(old->path, new->path));
        bool takes_new = in_both || !takes_old;
        combine(&merged, takes_old ? old : NULL, takes_new ? new : NULL, slots);
        if (merged.count) {
            tree_write(paths, &merged);
            totals_add(totals, &merged);
        }
        if (takes_old)
            tree_next(&cursor);
        if (takes_new)
            new = spool_next(merge->spool);
    }
    blob_t *paths_root = tree_finish(&paths), *totals_root = totals_finish(&totals);
    summary.paths = blob_bytes(paths_root);
    summary.totals = blob_bytes(totals_root);
    catalog_file_finish(out, &summary);
    blob_release(&paths_root);
    blob_release(&totals_root);
    tree_cursor_close(&cursor);
    entry_clear(&merged);
    free(slots.kept_before);
}
