/* The unit in which the catalog's files are written and read: a zstd frame with a checksum.
 *
 * A frame is found only through a reference that repeats its checksum. So whatever is read is what
 * was written there, or else the damage is noticed. */
#pragma once

#include <zstd.h>

#include "base/problem.h"
#include "worker/catalog/packing.h"

typedef struct {
    uint64_t offset, size, checksum;
} frame_t;

void frame_pack(blob_t *out, frame_t frame);
frame_t frame_unpack(unpacker_t *in);

/* How large a file may grow. */
typedef struct {
    int64_t bytes;
    problem_t excess; /* what to say if that is too little */
} room_t;

/* Appends frames to a file. After a failure it does nothing, so one check at the end is enough. */
typedef struct {
    int fd;
    int64_t size;
    room_t room;
    ZSTD_CCtx *zstd;
    bool has_failed;
    problem_t problem;
} frame_writer_t;

/* The first frame goes at `offset`. Neither a writer nor a reader owns its descriptor. */
void frame_writer_open(frame_writer_t *writer, int fd, int64_t offset, const room_t *room);
void frame_writer_close(frame_writer_t *writer);
frame_t frame_write(frame_writer_t *writer, bytes_t content);

/* Writes bytes that are no frame, before the first. */
void frame_write_header(frame_writer_t *writer, bytes_t header);

typedef struct {
    int fd;
    ZSTD_DCtx *zstd;
    bool is_damaged; /* whoever finds fault with a frame's content also sets this */
} frame_reader_t;

void frame_reader_close(frame_reader_t *reader);

/* Replaces what `content` holds. If the frame is damaged, it is left empty. */
unpacker_t frame_read(frame_reader_t *reader, frame_t frame, blob_t *content);
