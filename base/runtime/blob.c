#include "base/runtime/blob.h"

#include "base/runtime/alloc.h"

blob_t *blob_new(void)
{
    return blob_share(NEW(blob_t));
}

blob_t *blob_of(bytes_t bytes)
{
    blob_t *blob = blob_new();
    blob->data = must_copy(bytes);
    blob->size = blob->capacity = bytes.size;
    return blob;
}

blob_t *blob_share(blob_t *blob)
{
    blob->references++;
    return blob;
}

void blob_release(blob_t **blob)
{
    if (*blob && --(*blob)->references == 0) {
        free((*blob)->data);
        free(*blob);
    }
    *blob = NULL;
}

static bool resize(blob_t *blob, size_t capacity)
{
    char *data = realloc(blob->data, capacity);
    if (data) {
        blob->data = data;
        blob->capacity = capacity;
    }
    return data != NULL;
}

bool blob_append(blob_t *blob, bytes_t bytes)
{
    size_t size = blob->size + bytes.size;
    if (size > blob->capacity && !resize(blob, size + blob->size / 4))
        return false;
    if (bytes.size)
        memcpy(blob->data + blob->size, bytes.data, bytes.size);
    blob->size = size;
    return true;
}

void blob_add(blob_t *blob, bytes_t bytes)
{
    if (!blob_append(blob, bytes))
        out_of_memory();
}

void blob_resize(blob_t *blob, size_t size)
{
    if (size > blob->capacity && !resize(blob, size))
        out_of_memory();
    blob->size = size;
}

void blob_trim(blob_t *blob)
{
    if (blob->size && blob->size < blob->capacity)
        resize(blob, blob->size);
}
