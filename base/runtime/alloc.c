#include "base/runtime/alloc.h"

#include <stdarg.h>
#include <stdio.h>

void out_of_memory(void)
{
    fputs("burpmq: out of memory\n", stderr);
    abort();
}

void *must(void *pointer)
{
    if (!pointer)
        out_of_memory();
    return pointer;
}

char *must_copy(bytes_t bytes)
{
    char *copy = must(malloc(bytes.size + 1));
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return copy;
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(size < 0 ? NULL : text);
}

void *must_grow(void *array, size_t count, size_t item_size)
{
    bool full = (count & (count - 1)) == 0; /* the room is the next power of two */
    return full ? must(reallocarray(array, count ? count * 2 : 1, item_size)) : array;
}
