/* The private directory in data_dir that burp restores into. These calls wait for the disk. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

typedef struct {
    char *path; /* with no symlink in it, as burp will spell it. NULL if there is no directory */
    int lock;   /* its descriptor, which keeps staging_sweep away */
} staging_t;

MUST_CHECK bool staging_create(staging_t *staging, const char *data_dir, problem_t *problem);

/* Does nothing to one that is all zeroes. */
void staging_remove(staging_t *staging);

/* Removes those that no running worker holds, as after a crash. */
void staging_sweep(const char *data_dir);

/* `size` is -1 for what is not a regular file. */
typedef void staged_fn(void *arg, bytes_t name, int64_t size);

/* Calls `found` for all in it but directories, and makes the files readable. It follows no symlink,
 * so a name that it gives may be opened. */
void staging_scan(const staging_t *staging, staged_fn *found, void *arg);

/* A descriptor for a regular file that staging_scan has given, or -1. */
MUST_CHECK int staging_open(const staging_t *staging, const char *name);
