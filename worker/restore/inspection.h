/* Judges each item by what burp said and by what it restored. burp's exit code says too little: it
 * is 0 after half a file, and 2 whenever the worker is not root. */
#pragma once

#include "worker/restore/selection.h"
#include "worker/restore/staging.h"

/* Set the first two members. */
typedef struct {
    selection_t *selection;
    const staging_t *staging;
    problem_t distrust;   /* why none of the files can be relied on, or "" */
    bool doubts_password; /* a file could not be unpacked from its first byte on */
} inspection_t;

/* For each line that `burp -a r` prints. */
void inspection_take_line(inspection_t *inspection, bytes_t line);

/* After burp has ended. */
void inspection_check_files(inspection_t *inspection);
