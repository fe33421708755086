/* A saved index is read only if it is exactly what was written, under the same label.
 * The input is tried as a file, and then as an index. Its first byte chooses a byte to spoil. */
#include "tests/fuzz/fuzz.h"

#include "worker/cache/index_file.h"

static const index_label_t label = {"localhost 4972", "a backup"};

static bool is_read(bytes_t contents, index_label_t wanted, bytes_t blocks)
{
    FILE *file = must(fmemopen((char *)contents.data, contents.size, "r"));
    file_index_t index = {0};
    size_t entries = 0;
    bool ok = index_file_read(file, contents.size, wanted, &index, &entries, &(problem_t){0});
    CHECK(!ok || (bytes_equal(blob_bytes(index.blocks), blocks) && index.top.offset == 1 &&
                  index.top.printed_size == 2 && entries == 3));
    blob_release(&index.blocks);
    fclose(file);
    return ok;
}

static void fuzz(bytes_t input)
{
    if (!input.size)
        return;
    CHECK(!is_read(input, label, input));

    char *data;
    size_t size;
    file_index_t index = {blob_of(input), {1, 2}};
    FILE *file = must(open_memstream(&data, &size));
    CHECK(index_file_write(file, label, &index, 3));
    CHECK(fclose(file) == 0 && size == index_file_size(&index));
    bytes_t written = {data, size};
    CHECK(is_read(written, label, input));
    CHECK(!is_read(written, (index_label_t){label.origin, "another backup"}, input));
    CHECK(!is_read(written, (index_label_t){"localhost 4973", label.backup}, input));
    CHECK(!is_read((bytes_t){data, size - 1}, label, input));
    data[(uint8_t)input.data[0] % size] ^= 1;
    CHECK(!is_read(written, label, input));
    blob_release(&index.blocks);
    free(data);
}
