/* A view of bytes that something else owns. They need not be text, nor end in NUL. */
#pragma once

#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t size;
} bytes_t;

/* An initializer from a string literal. */
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }

/* The arguments for "%.*s". */
#define BYTES_ARGS(bytes) (int)(bytes).size, ((bytes).size ? (bytes).data : "")

static inline bytes_t bytes_of(const char *text)
{
    return (bytes_t){text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(bytes_t a, bytes_t b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_are(bytes_t bytes, const char *text)
{
    return bytes_equal(bytes, bytes_of(text));
}

static inline bool bytes_hold(bytes_t bytes, char wanted)
{
    return bytes.size && memchr(bytes.data, wanted, bytes.size);
}

/* What follows the first `count` bytes, which must exist. */
static inline bytes_t bytes_after(bytes_t bytes, size_t count)
{
    return count ? (bytes_t){bytes.data + count, bytes.size - count} : bytes;
}

static inline bool bytes_start_with(bytes_t bytes, const char *prefix)
{
    size_t size = strlen(prefix);
    return bytes.size >= size && bytes_equal((bytes_t){bytes.data, size}, bytes_of(prefix));
}

/* If *bytes starts with `prefix`, drops it and returns true. */
static inline bool bytes_skip(bytes_t *bytes, const char *prefix)
{
    if (!bytes_start_with(*bytes, prefix))
        return false;
    *bytes = bytes_after(*bytes, strlen(prefix));
    return true;
}

/* What follows the first `sign`. Its data is NULL if there is none. */
static inline bytes_t bytes_find(bytes_t bytes, const char *sign)
{
    const char *at = bytes.size ? memmem(bytes.data, bytes.size, sign, strlen(sign)) : NULL;
    return at ? bytes_after(bytes, (size_t)(at - bytes.data) + strlen(sign)) : (bytes_t){0};
}

/* Removes and returns what precedes the first `separator`, or everything. */
static inline bytes_t bytes_take_until(bytes_t *bytes, char separator)
{
    const char *end = bytes->size ? memchr(bytes->data, separator, bytes->size) : NULL;
    bytes_t head = {bytes->data, end ? (size_t)(end - bytes->data) : bytes->size};
    *bytes = bytes_after(*bytes, head.size);
    return head;
}

/* Without the spaces and tabs at either end. */
static inline bytes_t bytes_trim(bytes_t bytes)
{
    while (bytes_skip(&bytes, " ") || bytes_skip(&bytes, "\t"))
        ;
    while (bytes.size && (bytes.data[bytes.size - 1] == ' ' || bytes.data[bytes.size - 1] == '\t'))
        bytes.size--;
    return bytes;
}

/* Removes and returns the first item of a comma-separated list. */
static inline bytes_t bytes_take_item(bytes_t *list)
{
    bytes_t item = bytes_trim(bytes_take_until(list, ','));
    bytes_skip(list, ",");
    *list = bytes_trim(*list);
    return item;
}

/* Whether a comma-separated list has this item. */
static inline bool bytes_list_has(bytes_t list, bytes_t item)
{
    while (list.size)
        if (bytes_equal(bytes_take_item(&list), item))
            return true;
    return false;
}

/* Copies the bytes to *place, which must have room, and moves that past them. */
static inline bytes_t bytes_store(char **place, bytes_t bytes)
{
    bytes_t copy = {*place, bytes.size};
    if (bytes.size)
        *place = mempcpy(*place, bytes.data, bytes.size);
    return copy;
}
