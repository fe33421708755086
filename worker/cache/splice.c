#include "worker/cache/splice.h"

#include "base/runtime/alloc.h"

/* A reply is the head, then a fragment or the cursor's entries, and then the tail. */
typedef struct {
    producer_t base;
    blob_t *head;
    bytes_t head_left, fragment_left, tail_left;
    index_cursor_t *cursor; /* or NULL */
    bool needs_comma;
} splice_t;

/* True once all have been printed. */
static bool print_entries(splice_t *splice, blob_t *out, size_t limit)
{
    while (splice->cursor && out->size < limit) {
        if (!index_cursor_next(splice->cursor))
            return true;
        blob_add(out, bytes_of(splice->needs_comma ? "," : ""));
        record_print(out, &splice->cursor->entry);
        splice->needs_comma = true;
    }
    return !splice->cursor;
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    splice_t *splice = (splice_t *)base;
    base->finished = producer_copy(&splice->head_left, out, limit) &&
                     producer_copy(&splice->fragment_left, out, limit) &&
                     print_entries(splice, out, limit) &&
                     producer_copy(&splice->tail_left, out, limit);
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    splice_t *splice = (splice_t *)base;
    blob_release(&splice->head);
    free(splice->cursor);
}

static splice_t *splice_new(blob_t *head, blob_t *source, size_t middle_size, const char *tail)
{
    splice_t *splice = NEW(splice_t);
    *splice = (splice_t){
        .base = {produce, destroy, blob_share(source), head->size + middle_size + strlen(tail)},
        .head = head,
        .head_left = blob_bytes(head),
        .tail_left = bytes_of(tail),
    };
    return splice;
}

producer_t *splice_fragment(blob_t *head, blob_t *fragment)
{
    if (!fragment)
        return &splice_new(head, head, 0, AFTER_BACKUP)->base;
    splice_t *splice = splice_new(head, fragment, fragment->size, AFTER_LOG);
    splice->fragment_left = blob_bytes(fragment);
    return &splice->base;
}

producer_t *splice_listing(blob_t *head, bytes_t path, const file_index_t *index,
                           const index_place_t *place)
{
    static const char tail[] = "]}" AFTER_LISTING;
    blob_add(head, bytes_of(",\"browse\":{\"directory\":"));
    record_print_string(head, path);
    blob_add(head, bytes_of(",\"entries\":["));
    if (!place->block.printed_size) { /* a file, an empty directory, or nothing */
        if (place->outcome == PATH_FOUND)
            record_print(head, &place->entry);
        return &splice_new(head, head, 0, tail)->base;
    }
    splice_t *splice = splice_new(head, index->blocks, place->block.printed_size, tail);
    splice->cursor = NEW(index_cursor_t);
    index_cursor_open(splice->cursor, index, place->block);
    return &splice->base;
}
