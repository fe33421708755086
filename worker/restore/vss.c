#include "worker/restore/vss.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

enum { DATA = 1, ALTERNATE_DATA = 4, REPARSE_DATA = 8, SPARSE_BLOCK = 9, LAST_KIND = 11 };

#define OFFSET_MAX ((uint64_t)1 << 52)

/* WIN32_STREAM_ID. The stream's name and then its bytes follow. */
typedef struct __attribute__((packed)) {
    uint32_t kind;
    uint32_t attributes;
    uint64_t size;
    uint32_t name_size;
} header_t;

static bool refuse(vss_reader_t *reader)
{
    reader->is_malformed = true;
    return false;
}

/* A sparse block starts with its offset in the contents. */
static bool take_extent(vss_reader_t *reader, uint32_t kind, int64_t source)
{
    uint64_t offset = 0;
    if (kind == SPARSE_BLOCK) {
        if (pread(reader->fd, &offset, sizeof offset, source) != sizeof offset)
            return refuse(reader);
        offset = le64toh(offset);
        source += (int64_t)sizeof offset;
    }
    if (source > reader->next || offset > OFFSET_MAX ||
        (int64_t)offset < reader->extent.offset + reader->extent.size)
        return refuse(reader);
    reader->extent = (extent_t){(int64_t)offset, source, reader->next - source};
    return true;
}

bool vss_next(vss_reader_t *reader)
{
    while (reader->next < reader->file_size) {
        header_t header;
        if (pread(reader->fd, &header, sizeof header, reader->next) != sizeof header)
            return refuse(reader);
        uint32_t kind = le32toh(header.kind);
        uint64_t size = le64toh(header.size);
        int64_t source = reader->next + (int64_t)sizeof header + le32toh(header.name_size);
        if (kind < DATA || kind > LAST_KIND || source > reader->file_size ||
            size > (uint64_t)(reader->file_size - source))
            return refuse(reader);
        reader->next = source + (int64_t)size;
        reader->is_reparsed |= kind == REPARSE_DATA;
        if (kind == DATA || kind == ALTERNATE_DATA)
            reader->is_in_data = kind == DATA;
        if (kind == DATA || (kind == SPARSE_BLOCK && reader->is_in_data))
            return take_extent(reader, kind, source);
    }
    return false;
}

bool vss_is_efs(int fd)
{
    static const char mark[] = {0, 1, 0, 0, 'R', 0, 'O', 0, 'B', 0, 'S', 0};
    char start[sizeof mark];
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, mark, sizeof mark) == 0;
}
