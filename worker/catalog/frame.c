#include "worker/catalog/frame.h"

#include <endian.h>
#include <errno.h>
#include <unistd.h>

enum {
    LEVEL = 1,
    FRAME_MAX = 64 << 20, /* far above any that is written; a damaged size must not be believed */
};

void frame_pack(blob_t *out, frame_t frame)
{
    pack_number(out, frame.offset);
    pack_number(out, frame.size);
    pack_number(out, frame.checksum);
}

frame_t frame_unpack(unpacker_t *in)
{
    frame_t frame;
    frame.offset = unpack_number(in);
    frame.size = unpack_number(in);
    frame.checksum = unpack_number(in);
    return frame;
}

/* zstd ends a frame with the checksum of its content. */
static uint32_t checksum_of(const char *packed, size_t size)
{
    uint32_t checksum;
    memcpy(&checksum, packed + size - sizeof checksum, sizeof checksum);
    return le32toh(checksum);
}

void frame_writer_open(frame_writer_t *writer, int fd, int64_t offset, const room_t *room)
{
    *writer = (frame_writer_t){fd, offset, *room, must(ZSTD_createCCtx())};
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
}

void frame_writer_close(frame_writer_t *writer)
{
    ZSTD_freeCCtx(writer->zstd);
    writer->zstd = NULL;
}

static void write_at(frame_writer_t *writer, int64_t offset, bytes_t bytes)
{
    if (!writer->has_failed && offset + (int64_t)bytes.size > writer->room.bytes) {
        writer->has_failed = true;
        writer->problem = writer->room.excess;
    }
    while (!writer->has_failed && bytes.size) {
        ssize_t written = pwrite(writer->fd, bytes.data, bytes.size, offset);
        writer->has_failed = written < 0;
        if (writer->has_failed)
            problem_set(&writer->problem, "cannot write the catalog: %s", strerror(errno));
        else
            bytes = bytes_after(bytes, (size_t)written);
        offset += written;
    }
}

frame_t frame_write(frame_writer_t *writer, bytes_t content)
{
    size_t size = ZSTD_compressBound(content.size);
    char *packed = must(malloc(size));
    size = ZSTD_compress2(writer->zstd, packed, size, content.data, content.size);
    if (ZSTD_isError(size))
        out_of_memory();
    frame_t frame = {(uint64_t)writer->size, size, checksum_of(packed, size)};
    write_at(writer, writer->size, (bytes_t){packed, size});
    writer->size += (int64_t)size;
    free(packed);
    return frame;
}

void frame_write_header(frame_writer_t *writer, bytes_t header)
{
    write_at(writer, 0, header);
}

void frame_reader_close(frame_reader_t *reader)
{
    ZSTD_freeDCtx(reader->zstd);
    reader->zstd = NULL;
}

static bool decompress(frame_reader_t *reader, const char *packed, size_t size, blob_t *content)
{
    unsigned long long full_size = ZSTD_getFrameContentSize(packed, size);
    if (full_size > FRAME_MAX)
        return false;
    if (!reader->zstd)
        reader->zstd = must(ZSTD_createDCtx());
    blob_resize(content, (size_t)full_size);
    return ZSTD_decompressDCtx(reader->zstd, content->data, content->size, packed, size) ==
           full_size;
}

unpacker_t frame_read(frame_reader_t *reader, frame_t frame, blob_t *content)
{
    reader->is_damaged |= frame.size < sizeof(uint32_t) || frame.size > FRAME_MAX;
    if (!reader->is_damaged) {
        size_t size = (size_t)frame.size;
        char *packed = must(malloc(size));
        reader->is_damaged =
            pread(reader->fd, packed, size, (off_t)frame.offset) != (ssize_t)size ||
            checksum_of(packed, size) != frame.checksum ||
            !decompress(reader, packed, size, content);
        free(packed);
    }
    if (reader->is_damaged)
        content->size = 0;
    return (unpacker_t){blob_bytes(content)};
}
