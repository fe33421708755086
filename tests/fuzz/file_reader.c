/* Any reply to `p:*` gives an index that lists valid JSON, or none. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "tests/fuzz/produce.h"
#include "worker/cache/file_reader.h"

static void fuzz(bytes_t input)
{
    file_reader_t *reader = file_reader_new(100, 1 << 20);
    file_reader_feed(reader, (bytes_t){input.data, input.size / 2});
    file_reader_feed(reader, bytes_after(input, input.size / 2));
    file_index_t index = {0};
    CHECK((file_reader_finish(reader, &index) == FILES_READ) == (index.blocks != NULL));
    free(file_reader_offsets(reader));

    const char *head = "{\"clients\":[{\"backups\":[{\"number\":1";
    blob_t *listed = index.blocks ? produce_listing(head, &index, bytes_of("/a")) : NULL;
    if (listed) {
        json_t *json = json_parse(blob_bytes(listed));
        CHECK(json);
        json_destroy(&json);
    }
    blob_release(&listed);
    blob_release(&index.blocks);
    file_reader_destroy(&reader);
}
