/* One entry of a listing: as the file index packs it, and as burp prints it.
 *
 * A packed entry holds only how it differs from the one before it, in varints: a mask of the
 * numbers that differ, the length of the name that they share and the rest of the name, the link
 * if there is one, and each difference. */
#pragma once

#include <stdint.h>

#include "base/runtime/blob.h"

enum { RECORD_NAME_MAX = 1024, RECORD_LINK_MAX = 16 * 1024 };

/* The places of some of an entry's numbers. */
enum {
    RECORD_MODE = 2,
    RECORD_UID = 4,
    RECORD_GID,
    RECORD_RDEV,
    RECORD_SIZE,
    RECORD_CTIME = 11,
    RECORD_MTIME,
    RECORD_NUMBERS
};

/* The keys of an entry's numbers, in burp's order. "name" and "link" come before them. */
extern const bytes_t record_keys[RECORD_NUMBERS];

typedef struct {
    bytes_t name;
    bytes_t link;
    int64_t numbers[RECORD_NUMBERS];
} record_t;

/* The entry before, which packing and unpacking both keep. All zeroes starts a run. */
typedef struct {
    int64_t numbers[RECORD_NUMBERS];
    size_t name_size;
    char name[RECORD_NAME_MAX];
} record_context_t;

/* False without memory, or if the name or the link is too long. */
MUST_CHECK bool record_pack(blob_t *out, record_context_t *context, const record_t *record);

/* The record points into the context and the packed bytes, which must be record_pack's own. */
record_t record_unpack(const char **packed, record_context_t *context);

/* Appends the entry as burp prints it. */
void record_print(blob_t *out, const record_t *record);
size_t record_printed_size(const record_t *record);

/* Appends a JSON string, escaped exactly as burp's yajl does it. */
void record_print_string(blob_t *out, bytes_t string);

/* Appends `,"KEY":VALUE` for the number in this place. */
void record_print_number(blob_t *out, const record_t *record, size_t place);

MUST_CHECK bool varint_pack(blob_t *out, uint64_t value);
uint64_t varint_unpack(const char **packed);
