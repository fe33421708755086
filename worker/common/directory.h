/* The directories in which the worker keeps its files. These calls wait for the disk. */
#pragma once

#include <stdint.h>

#include "base/macros.h"
#include "base/problem.h"

/* Makes the directory if need be, with mode 0700, and keeps other workers out of it. *lock is its
 * descriptor, or -1 at first. Call it again to recover from a directory that has been removed. */
MUST_CHECK bool directory_lock(char *path, int *lock, problem_t *problem);

/* The bytes that files which can be made again may still take on the directory's disk. Backups may
 * share that disk, so a twentieth of it is left free, or 10 GiB if that is less. */
int64_t directory_room(int lock);
