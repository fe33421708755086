#include "worker/catalog/tree.h"

enum { BLOCK_ENTRIES = 512, BLOCK_SIZE = 64 << 10, PAGE_BLOCKS = 256 };

struct tree_writer {
    frame_writer_t *out;
    bool is_searched;
    blob_t *root, *page, *block;
    size_t entries, blocks; /* in that block, and that page */
    entry_context_t context;
    trigrams_t trigrams;
};

tree_writer_t *tree_writer_new(frame_writer_t *out, bool is_searched)
{
    tree_writer_t *writer = NEW(tree_writer_t);
    *writer = (tree_writer_t){out,        is_searched, blob_new(),
                              blob_new(), blob_new(),  .context = {blob_new()}};
    return writer;
}

/* Writes a block or a page, empties it, and adds its branch to the level above. */
static void flush(tree_writer_t *writer, blob_t *node, blob_t *parent, bytes_t trigrams)
{
    if (!node->size)
        return;
    frame_pack(parent, frame_write(writer->out, blob_bytes(node)));
    pack_string(parent, blob_bytes(writer->context.path));
    pack_string(parent, trigrams);
    node->size = 0;
}

static void flush_block(tree_writer_t *writer, bool is_last)
{
    size_t size = writer->is_searched ? sizeof writer->trigrams : 0;
    flush(writer, writer->block, writer->page, (bytes_t){(const char *)&writer->trigrams, size});
    if (++writer->blocks == PAGE_BLOCKS || is_last) {
        flush(writer, writer->page, writer->root, (bytes_t){0});
        writer->blocks = 0;
    }
    writer->entries = 0;
    writer->trigrams = (trigrams_t){0};
    entry_context_reset(&writer->context);
}

void tree_write(tree_writer_t *writer, const entry_t *entry)
{
    if (writer->entries == BLOCK_ENTRIES || writer->block->size >= BLOCK_SIZE)
        flush_block(writer, false);
    size_t shared = entry_pack(writer->block, &writer->context, entry);
    writer->entries++;
    if (writer->is_searched)
        trigrams_add_path(&writer->trigrams, entry->path, shared);
}

blob_t *tree_finish(tree_writer_t **writer_p)
{
    tree_writer_t *writer = *writer_p;
    flush_block(writer, true);
    blob_t *root = writer->root;
    blob_release(&writer->page);
    blob_release(&writer->block);
    blob_release(&writer->context.path);
    free(writer);
    *writer_p = NULL;
    return root;
}
