/* Small files, read and written whole. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

typedef struct {
    uid_t user;
    gid_t group;
} owner_t;

/* The contents, ended by NUL, for the caller to free. On failure, NULL with errno set. */
MUST_CHECK char *file_read(const char *path, size_t max_size, size_t *size, problem_t *problem);

/* Replaces `path` atomically, with mode 0600, and waits until that would survive a power cut.
 * Without an `owner`, the file belongs to this process's user. */
MUST_CHECK bool file_write_secret(const char *path, bytes_t contents, const owner_t *owner,
                                  problem_t *problem);

/* The same, for a file that has one writer. Its draft is always PATH.draft, so that those of
 * writers that were killed don't pile up. */
MUST_CHECK bool file_write_alone(const char *path, bytes_t contents, problem_t *problem);

/* Waits until the creation or renaming of `path`, which is open as `fd`, is on disk. */
MUST_CHECK bool file_sync_name(const char *path, int fd, problem_t *problem);

/* A descriptor for a file that lives in memory alone, or -1. */
MUST_CHECK int file_in_memory(bytes_t contents);
MUST_CHECK bool file_overwrite(int fd, bytes_t contents);

/* As mkdir -p. The path, which must not be empty, is changed meanwhile. */
MUST_CHECK bool file_make_directories(char *path, mode_t mode, problem_t *problem);

/* Explains errno for a file that could not be used: "cannot VERB PATH", and as which user. */
void file_explain(problem_t *problem, const char *verb, const char *path);

/* What follows the last slash, which may be "". */
static inline const char *file_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
