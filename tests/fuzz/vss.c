/* The extents of any file lie within it, and follow each other in the contents. */
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

#include "base/file.h"
#include "worker/restore/vss.h"

static void fuzz(bytes_t input)
{
    vss_reader_t reader = {file_in_memory(input), (int64_t)input.size};
    for (int64_t end = 0; vss_next(&reader); end = reader.extent.offset + reader.extent.size) {
        CHECK(reader.extent.offset >= end && reader.extent.size >= 0);
        CHECK(reader.extent.source + reader.extent.size <= reader.file_size);
    }
    CHECK(reader.is_malformed || reader.next == reader.file_size);
    close(reader.fd);
}
