#include "worker/cache/file_reader.h"

#include <yajl/yajl_parse.h>

#include "base/runtime/alloc.h"

enum {
    HEAD_MAX = 64 * 1024,
    ENTRY_DEPTH = 5, /* in the reply, a client, a backup and `browse`; no other object is as deep */
    NAME = 1,        /* an entry's members, counted from 1 */
    LINK,
    FIRST_NUMBER,
    MEMBERS = LINK + RECORD_NUMBERS,
};

struct file_reader {
    yajl_handle parser;
    size_t max_files, max_size;
    blob_t *head;
    files_outcome_t outcome;
    index_builder_t *builder; /* NULL once the outcome is a failure; the JSON is still checked */
    size_t files;

    int depth;
    size_t member; /* of the entry being read: the last whose key has come */
    size_t values;
    blob_t *strings[2];
    record_t entry;
};

static void give_up(file_reader_t *reader, files_outcome_t outcome)
{
    if (reader->builder || outcome == FILES_INVALID)
        reader->outcome = outcome;
    index_builder_destroy(&reader->builder);
}

/* Whether the value that has come is the entry's to take. yajl's callbacks return 1 to go on. */
static bool takes(file_reader_t *reader, bool as_expected)
{
    if (reader->depth != ENTRY_DEPTH || !reader->builder)
        return false;
    if (!as_expected || ++reader->values != reader->member)
        give_up(reader, FILES_ODD);
    return reader->builder != NULL;
}

static int on_key(void *arg, const unsigned char *text, size_t size)
{
    file_reader_t *reader = arg;
    if (reader->depth != ENTRY_DEPTH)
        return 1;
    size_t member = ++reader->member;
    bytes_t key = {(const char *)text, size};
    if (member > MEMBERS ||
        !(member >= FIRST_NUMBER ? bytes_equal(key, record_keys[member - FIRST_NUMBER])
                                 : bytes_are(key, member == NAME ? "name" : "link")))
        give_up(reader, FILES_ODD);
    return 1;
}

static int on_string(void *arg, const unsigned char *text, size_t size)
{
    file_reader_t *reader = arg;
    if (takes(reader, reader->member < FIRST_NUMBER)) {
        blob_t *string = reader->strings[reader->member - NAME];
        string->size = 0;
        if (!blob_append(string, (bytes_t){(const char *)text, size}))
            give_up(reader, FILES_TOO_MANY);
    }
    return 1;
}

/* As text, since yajl would call the least 64-bit number an overflow, and the reply invalid. */
static int on_number(void *arg, const char *text, size_t size)
{
    file_reader_t *reader = arg;
    if (!takes(reader, reader->member >= FIRST_NUMBER))
        return 1;
    bool negative = text[0] == '-', whole = true;
    int64_t value = 0;
    for (size_t i = negative; whole && i < size; i++)
        whole = text[i] >= '0' && text[i] <= '9' && !__builtin_mul_overflow(value, 10, &value) &&
                !__builtin_add_overflow(value, negative ? '0' - text[i] : text[i] - '0', &value);
    reader->entry.numbers[reader->member - FIRST_NUMBER] = value;
    if (!whole)
        give_up(reader, FILES_ODD);
    return 1;
}

static int on_object(void *arg)
{
    file_reader_t *reader = arg;
    if (++reader->depth == ENTRY_DEPTH)
        reader->member = reader->values = 0;
    return 1;
}

static int on_object_end(void *arg)
{
    file_reader_t *reader = arg;
    if (reader->depth-- != ENTRY_DEPTH || !reader->builder)
        return 1;
    reader->entry.name = blob_bytes(reader->strings[0]);
    reader->entry.link = blob_bytes(reader->strings[1]);
    if (++reader->files > reader->max_files)
        give_up(reader, FILES_TOO_MANY);
    else if (reader->values != MEMBERS || !index_builder_add(reader->builder, &reader->entry))
        give_up(reader, FILES_ODD);
    return 1;
}

file_reader_t *file_reader_new(size_t max_files, size_t max_size)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
    };
    file_reader_t *reader = NEW(file_reader_t);
    reader->parser = must(yajl_alloc(&callbacks, NULL, reader));
    yajl_config(reader->parser, yajl_dont_validate_strings, 1);
    reader->max_files = max_files;
    reader->max_size = max_size;
    reader->head = blob_new();
    reader->builder = index_builder_new();
    reader->strings[0] = blob_new();
    reader->strings[1] = blob_new();
    return reader;
}

void file_reader_destroy(file_reader_t **reader)
{
    if (!*reader)
        return;
    yajl_free((*reader)->parser);
    blob_release(&(*reader)->head);
    blob_release(&(*reader)->strings[0]);
    blob_release(&(*reader)->strings[1]);
    index_builder_destroy(&(*reader)->builder);
    free(*reader);
    *reader = NULL;
}

void file_reader_feed(file_reader_t *reader, bytes_t part)
{
    if (!blob_append(reader->head,
                     (bytes_t){part.data, MIN(part.size, HEAD_MAX - reader->head->size)}))
        give_up(reader, FILES_TOO_MANY);
    if (reader->outcome != FILES_INVALID &&
        yajl_parse(reader->parser, (const unsigned char *)part.data, part.size) != yajl_status_ok)
        give_up(reader, FILES_INVALID);
    if (file_reader_size(reader) > reader->max_size)
        give_up(reader, FILES_TOO_MANY);
}

size_t file_reader_size(const file_reader_t *reader)
{
    return reader->builder ? index_builder_size(reader->builder) : 0;
}

files_outcome_t file_reader_finish(file_reader_t *reader, file_index_t *index)
{
    if (yajl_complete_parse(reader->parser) != yajl_status_ok)
        give_up(reader, FILES_INVALID);
    if (reader->builder && !index_builder_finish(reader->builder, index))
        give_up(reader, FILES_TOO_MANY);
    index_builder_destroy(&reader->builder);
    return reader->outcome;
}

size_t file_reader_count(const file_reader_t *reader)
{
    return reader->files;
}

offsets_t *file_reader_offsets(const file_reader_t *reader)
{
    return offsets_of_listing(blob_bytes(reader->head));
}
