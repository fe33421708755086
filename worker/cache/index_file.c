#include "worker/cache/index_file.h"

#include <sodium.h>
#include <stddef.h>

#include "base/runtime/alloc.h"

#define MAGIC "burpmqix"
#define BYTE_ORDER_MARK UINT64_C(0x0102030405060708)
#define DAMAGED "is damaged or cut short"

enum {
    FORMAT = 1, /* raise it with any change to the header, or to how blocks or records are packed */
    DIGEST_SIZE = 16,
};

/* It has no padding on any machine. */
typedef struct {
    char magic[8];
    uint64_t byte_order;
    uint32_t word_size;
    uint32_t format;
    uint8_t origin[DIGEST_SIZE];
    uint64_t entries;
    uint64_t top_offset, top_printed_size;
    uint8_t checksum[DIGEST_SIZE]; /* of all the above, the label's backup, and the blocks */
} header_t;

static header_t header_for(index_label_t label)
{
    header_t header = {MAGIC, BYTE_ORDER_MARK, sizeof(size_t), FORMAT};
    crypto_generichash(header.origin, DIGEST_SIZE, (const uint8_t *)label.origin,
                       strlen(label.origin), NULL, 0);
    return header;
}

static void sum_up(const header_t *header, index_label_t label, const blob_t *blocks,
                   uint8_t checksum[static DIGEST_SIZE])
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, DIGEST_SIZE);
    crypto_generichash_update(&state, (const uint8_t *)header, offsetof(header_t, checksum));
    crypto_generichash_update(&state, (const uint8_t *)label.backup, strlen(label.backup) + 1);
    crypto_generichash_update(&state, (const uint8_t *)blocks->data, blocks->size);
    crypto_generichash_final(&state, checksum, DIGEST_SIZE);
}

size_t index_file_size(const file_index_t *index)
{
    return sizeof(header_t) + index->blocks->size;
}

bool index_file_write(FILE *file, index_label_t label, const file_index_t *index, size_t entries)
{
    header_t header = header_for(label);
    header.entries = entries;
    header.top_offset = index->top.offset;
    header.top_printed_size = index->top.printed_size;
    sum_up(&header, label, index->blocks, header.checksum);
    return fwrite(&header, sizeof header, 1, file) == 1 &&
           fwrite(index->blocks->data, index->blocks->size, 1, file) == 1;
}

static bool read_exactly(FILE *file, void *data, size_t size, problem_t *problem)
{
    if (fread(data, size, 1, file) == 1)
        return true;
    return ferror(file) ? FAIL(problem, "cannot be read: %m") : FAIL(problem, DAMAGED);
}

static bool check_header(const header_t *header, index_label_t label, problem_t *problem)
{
    header_t ours = header_for(label);
    if (memcmp(header->magic, ours.magic, sizeof ours.magic) != 0)
        return FAIL(problem, "is not a saved index");
    if (header->byte_order != ours.byte_order || header->word_size != ours.word_size)
        return FAIL(problem, "was written on another kind of machine");
    if (header->format != ours.format)
        return FAIL(problem, "was written by another release");
    return memcmp(header->origin, ours.origin, DIGEST_SIZE) == 0 ||
           FAIL(problem, "came from a burp server at another address");
}

static bool read_blocks(FILE *file, size_t size, const header_t *header, index_label_t label,
                        blob_t *blocks, problem_t *problem)
{
    blocks->data = malloc(size);
    if (!blocks->data)
        return FAIL(problem, "cannot be read: %m");
    blocks->size = blocks->capacity = size;
    if (!read_exactly(file, blocks->data, size, problem))
        return false;
    uint8_t checksum[DIGEST_SIZE];
    sum_up(header, label, blocks, checksum);
    return memcmp(checksum, header->checksum, DIGEST_SIZE) == 0 || FAIL(problem, DAMAGED);
}

bool index_file_read(FILE *file, size_t size, index_label_t label, file_index_t *index,
                     size_t *entries, problem_t *problem)
{
    header_t header;
    if (size <= sizeof header)
        return FAIL(problem, DAMAGED);
    if (!read_exactly(file, &header, sizeof header, problem) ||
        !check_header(&header, label, problem))
        return false;
    blob_t *blocks = blob_new();
    if (!read_blocks(file, size - sizeof header, &header, label, blocks, problem)) {
        blob_release(&blocks);
        return false;
    }
    *index = (file_index_t){blocks, {(size_t)header.top_offset, (size_t)header.top_printed_size}};
    *entries = (size_t)header.entries;
    return true;
}
