/* Unpacks a tar archive into the working directory, trusting nothing in it.
 *
 * It writes nowhere else, follows no symlink, and gives a file its name only when that is whole. */
#pragma once

#include <archive.h>
#include <stdbool.h>

typedef struct {
    size_t done, refused; /* entries. Each that is refused has been reported */
    bool is_unreadable;   /* the reader has the cause */
    bool is_unwritable;   /* so that it has given up */
} unpack_result_t;

unpack_result_t unpack(struct archive *reader, bool replaces);
