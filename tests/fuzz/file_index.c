/* The index lists a directory as a scan of the whole manifest does.
 * The input's first line is the directory, and each further line a path in the manifest. */
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>

#include "proto/query.h"
#include "tests/fuzz/produce.h"
#include "worker/cache/index_builder.h"

static record_t take_entry(bytes_t *lines)
{
    record_t entry = {.name = bytes_take_until(lines, '\n')};
    bytes_skip(lines, "\n");
    entry.link = entry.name.size % 3 ? (bytes_t){0} : entry.name;
    for (size_t i = 0; i < RECORD_NUMBERS; i++)
        entry.numbers[i] = (int64_t)((lines->size + i) * 0x9e3779b97f4a7c15U >> lines->size % 64);
    return entry;
}

/* Renames the entry as it shows in the directory, or is false. See index_builder.h for the rules.
 */
static bool show_in(bytes_t directory, record_t *entry)
{
    bytes_t rest = entry->name;
    if (rest.size < directory.size || !bytes_equal((bytes_t){rest.data, directory.size}, directory))
        return false;
    rest = bytes_after(rest, directory.size);
    if (directory.size && !bytes_are(directory, "/") && rest.size && !bytes_skip(&rest, "/"))
        return false;
    bool stands_in = bytes_hold(rest, '/') || bytes_are(entry->name, "/");
    bool is_root = !directory.size && bytes_start_with(rest, "/");
    entry->name = is_root     ? bytes_of("/")
                  : rest.size ? bytes_take_until(&rest, '/')
                              : bytes_of(".");
    if (stands_in)
        entry->numbers[RECORD_MODE] = (entry->numbers[RECORD_MODE] & ~(int64_t)S_IFMT) | S_IFDIR;
    return true;
}

static blob_t *scan(bytes_t directory, bytes_t lines)
{
    blob_t *out = blob_of(bytes_of(",\"browse\":{\"directory\":"));
    record_print_string(out, directory);
    blob_add(out, bytes_of(",\"entries\":["));
    for (bytes_t last = {0}; lines.size;) {
        record_t entry = take_entry(&lines);
        if (!show_in(directory, &entry) || bytes_equal(entry.name, last))
            continue;
        blob_add(out, bytes_of(last.size ? "," : ""));
        record_print(out, &entry);
        last = entry.name;
    }
    blob_add(out, bytes_of("]}" AFTER_LISTING));
    return out;
}

static void fuzz(bytes_t input)
{
    bytes_t directory = query_trim_path(take_entry(&input).name);
    index_builder_t *builder = index_builder_new();
    bool holds = true;
    for (bytes_t lines = input; holds && lines.size;) {
        record_t entry = take_entry(&lines);
        holds = index_builder_add(builder, &entry);
    }
    file_index_t index = {0};
    blob_t *listed = holds && index_builder_finish(builder, &index)
                         ? produce_listing("", &index, directory)
                         : NULL;
    if (listed) {
        blob_t *scanned = scan(directory, input);
        CHECK(bytes_equal(blob_bytes(listed), blob_bytes(scanned)));
        blob_release(&scanned);
    }
    blob_release(&listed);
    blob_release(&index.blocks);
    index_builder_destroy(&builder);
}
