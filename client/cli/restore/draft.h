/* A file under a temporary name, which takes its real one only when it is whole. There is one at a
 * time, and a signal that ends the command removes it. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* A name beside `path`, for the caller to make the file under. NULL if it would be too long. */
MUST_CHECK const char *draft_name(const char *path);

/* On failure, errno is set. The temporary name is gone in either case. */
MUST_CHECK bool draft_commit(const char *path, bool replaces);
void draft_discard(void);
