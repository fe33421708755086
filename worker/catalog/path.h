/* Paths as the catalog keeps them: bytes, with no slash at the end. So the root is the empty path,
 * and it is above both "/etc" and "C:". */
#pragma once

#include "base/bytes.h"

typedef bool path_order_fn(bytes_t a, bytes_t b);

/* burp's order: depth first, by signed bytes, with a directory before its contents. */
bool path_precedes(bytes_t a, bytes_t b);

/* The same, but with a directory after its contents. */
bool path_precedes_in_postorder(bytes_t a, bytes_t b);

/* Whether the path is that directory, or is below it. */
bool path_is_within(bytes_t path, bytes_t directory);

/* The directory one level below `directory` that the path is within, or else the path itself. */
bytes_t path_descend(bytes_t path, bytes_t directory);

size_t path_shared_size(bytes_t a, bytes_t b);

bytes_t path_trim(bytes_t path);

/* For people, the root is "/". */
static inline bytes_t path_shown(bytes_t path)
{
    return path.size ? path : bytes_of("/");
}

bytes_t path_name(bytes_t path);

/* Whether it starts as "C:" does. */
bool path_has_drive(bytes_t path);

/* A copy of a path or pattern as a user types it, in which C:\Users has become C:/Users. */
char *path_from_user(bytes_t text);
