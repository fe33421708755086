/* A reply's bytes, shared by everything that needs them: the memory and any number of readers. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    unsigned references;
    unsigned readers; /* the requests that are sending it */
} blob_t;

blob_t *blob_new(void);
blob_t *blob_of(bytes_t bytes);
blob_t *blob_share(blob_t *blob);
void blob_release(blob_t **blob);

/* False if there is no memory, which a large reply may well bring about. */
MUST_CHECK bool blob_append(blob_t *blob, bytes_t bytes);

/* Gives back the room that appending reserved. */
void blob_trim(blob_t *blob);

static inline bytes_t blob_bytes(const blob_t *blob)
{
    return (bytes_t){blob->data, blob->size};
}
