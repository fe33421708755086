#include "worker/cache/file_reader.h"

#include "base/runtime/alloc.h"
#include "worker/cache/entry_reader.h"

struct file_reader {
    entry_reader_t *entries;
    size_t max_files, max_size;
    files_outcome_t outcome;
    index_builder_t *builder; /* NULL once the outcome is a failure; the JSON is still checked */
};

static void give_up(file_reader_t *reader, files_outcome_t outcome)
{
    if (reader->builder || outcome == FILES_INVALID)
        reader->outcome = outcome;
    index_builder_destroy(&reader->builder);
}

static void on_entry(void *arg, const record_t *entry)
{
    file_reader_t *reader = arg;
    if (file_reader_count(reader) > reader->max_files)
        give_up(reader, FILES_TOO_MANY);
    else if (reader->builder && !index_builder_add(reader->builder, entry))
        give_up(reader, FILES_ODD);
}

file_reader_t *file_reader_new(size_t max_files, size_t max_size)
{
    file_reader_t *reader = NEW(file_reader_t);
    *reader = (file_reader_t){entry_reader_new(on_entry, reader), max_files, max_size,
                              .builder = index_builder_new()};
    return reader;
}

void file_reader_destroy(file_reader_t **reader)
{
    if (!*reader)
        return;
    entry_reader_destroy(&(*reader)->entries);
    index_builder_destroy(&(*reader)->builder);
    free(*reader);
    *reader = NULL;
}

void file_reader_feed(file_reader_t *reader, bytes_t part)
{
    entry_reader_feed(reader->entries, part);
    if (file_reader_size(reader) > reader->max_size)
        give_up(reader, FILES_TOO_MANY);
}

size_t file_reader_size(const file_reader_t *reader)
{
    return reader->builder ? index_builder_size(reader->builder) : 0;
}

files_outcome_t file_reader_finish(file_reader_t *reader, file_index_t *index)
{
    entries_outcome_t outcome = entry_reader_finish(reader->entries);
    if (outcome != ENTRIES_READ)
        give_up(reader, outcome == ENTRIES_ODD ? FILES_ODD : FILES_INVALID);
    if (reader->builder && !index_builder_finish(reader->builder, index))
        give_up(reader, FILES_TOO_MANY);
    index_builder_destroy(&reader->builder);
    return reader->outcome;
}

size_t file_reader_count(const file_reader_t *reader)
{
    return entry_reader_count(reader->entries);
}

offsets_t *file_reader_offsets(const file_reader_t *reader)
{
    return entry_reader_offsets(reader->entries);
}
