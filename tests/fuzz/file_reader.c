/* Any reply to `p:*` gives an index that lists valid JSON, or none. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "worker/cache/file_reader.h"

static void fuzz(bytes_t input)
{
    file_reader_t *reader = file_reader_new(100, 1 << 20);
    file_reader_feed(reader, (bytes_t){input.data, input.size / 2});
    file_reader_feed(reader, bytes_after(input, input.size / 2));
    file_index_t *index;
    CHECK((file_reader_finish(reader, &index) == FILES_READ) == (index != NULL));
    free(file_reader_offsets(reader));

    blob_t *listed = blob_of(bytes_of("{\"before\":0"));
    if (index && file_index_list(index, bytes_of("/a"), listed, SIZE_MAX)) {
        CHECK(blob_append(listed, bytes_of("}")));
        json_t *json = json_parse(blob_bytes(listed));
        CHECK(json);
        json_destroy(&json);
    }
    blob_release(&listed);
    file_index_destroy(&index);
    file_reader_destroy(&reader);
}
