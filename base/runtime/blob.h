/* A buffer that can grow, and that any number of owners can share. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    unsigned references;
    unsigned holders; /* for whoever counts a shared blob's size only once */
    uint64_t serial;  /* for whoever must know a blob again, since its address can be reused */
} blob_t;

blob_t *blob_new(void);
blob_t *blob_of(bytes_t bytes);
blob_t *blob_share(blob_t *blob);
void blob_release(blob_t **blob);

/* False if there is no memory, which a large reply may well bring about. */
MUST_CHECK bool blob_append(blob_t *blob, bytes_t bytes);

/* For a blob that stays small: the process ends if there is no memory. */
void blob_add(blob_t *blob, bytes_t bytes);

/* Likewise. Bytes that this adds are for the caller to fill in. */
void blob_resize(blob_t *blob, size_t size);

/* Gives back the room that appending reserved. */
void blob_trim(blob_t *blob);

static inline bytes_t blob_bytes(const blob_t *blob)
{
    return (bytes_t){blob->data, blob->size};
}
