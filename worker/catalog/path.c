#include "worker/catalog/path.h"

#include <limits.h>

#include "base/runtime/alloc.h"

/* These sort before any byte. */
enum { END_FIRST = SCHAR_MIN - 3, SLASH, END_AFTER_SLASH };

size_t path_shared_size(bytes_t a, bytes_t b)
{
    size_t size = 0, most = MIN(a.size, b.size);
    while (size + sizeof(long) <= most && memcmp(a.data + size, b.data + size, sizeof(long)) == 0)
        size += sizeof(long);
    while (size < most && a.data[size] == b.data[size])
        size++;
    return size;
}

static int rank(bytes_t path, size_t at, int end)
{
    return at == path.size ? end : path.data[at] == '/' ? SLASH : (signed char)path.data[at];
}

bool path_precedes(bytes_t a, bytes_t b)
{
    size_t at = path_shared_size(a, b);
    return rank(a, at, END_FIRST) < rank(b, at, END_FIRST);
}

bool path_precedes_in_postorder(bytes_t a, bytes_t b)
{
    if (!a.size || !b.size)
        return a.size;
    size_t at = path_shared_size(a, b);
    return rank(a, at, END_AFTER_SLASH) < rank(b, at, END_AFTER_SLASH);
}

bool path_is_within(bytes_t path, bytes_t directory)
{
    size_t size = directory.size;
    return !size || (path.size >= size && memcmp(path.data, directory.data, size) == 0 &&
                     (path.size == size || path.data[size] == '/'));
}

bytes_t path_descend(bytes_t path, bytes_t directory)
{
    if (path.size == directory.size)
        return path;
    bytes_t rest = bytes_after(path, directory.size + 1);
    return (bytes_t){path.data, directory.size + 1 + bytes_take_until(&rest, '/').size};
}

bytes_t path_trim(bytes_t path)
{
    while (path.size && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

bytes_t path_name(bytes_t path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? bytes_after(path, (size_t)(slash + 1 - path.data)) : path_shown(path);
}

bool path_has_drive(bytes_t path)
{
    return path.size >= 2 && (path.data[0] | 0x20) >= 'a' && (path.data[0] | 0x20) <= 'z' &&
           path.data[1] == ':';
}

char *path_from_user(bytes_t text)
{
    char *path = must_copy(text);
    if (path_has_drive(text) && path[2] == '\\')
        for (char *slash = path; (slash = strchr(slash, '\\'));)
            *slash = '/';
    return path;
}
