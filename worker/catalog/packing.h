/* Numbers and strings in the catalog's files, as varints. */
#pragma once

#include "base/runtime/alloc.h"
#include "worker/cache/file_record.h"

static inline void pack_number(blob_t *out, uint64_t number)
{
    if (number < 0x80 && out->size < out->capacity)
        out->data[out->size++] = (char)number;
    else if (!varint_pack(out, number))
        out_of_memory();
}

/* As its difference from *previous, which it then replaces. */
static inline void pack_change(blob_t *out, int64_t number, int64_t *previous)
{
    uint64_t difference = (uint64_t)number - (uint64_t)*previous;
    pack_number(out, difference << 1 ^ -(difference >> 63));
    *previous = number;
}

static inline void pack_string(blob_t *out, bytes_t string)
{
    pack_number(out, string.size);
    blob_add(out, string);
}

/* After bad input it has nothing left and gives only zeroes, so one check at the end is enough. */
typedef struct {
    bytes_t rest;
    bool has_failed;
} unpacker_t;

static inline bool unpack_fail(unpacker_t *in)
{
    *in = (unpacker_t){.has_failed = true};
    return false;
}

static inline uint64_t unpack_number(unpacker_t *in)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && in->rest.size; shift += 7) {
        uint8_t byte = (uint8_t)in->rest.data[0];
        in->rest = bytes_after(in->rest, 1);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return unpack_fail(in);
}

static inline int64_t unpack_change(unpacker_t *in, int64_t *previous)
{
    uint64_t packed = unpack_number(in);
    return *previous = (int64_t)((uint64_t)*previous + (packed >> 1 ^ -(packed & 1)));
}

/* It points into the input. */
static inline bytes_t unpack_string(unpacker_t *in)
{
    uint64_t size = unpack_number(in);
    if (size > in->rest.size)
        size = unpack_fail(in);
    bytes_t string = {in->rest.data, (size_t)size};
    in->rest = bytes_after(in->rest, string.size);
    return string;
}
