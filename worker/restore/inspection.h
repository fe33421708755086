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

/* burp's messages end at a newline in a name, and sooner if `is_cut`. This fails every file that
 * one which starts so could be about. False if there is none. */
bool inspection_blame(selection_t *selection, bytes_t start, bool is_cut, const char *reason);

/* The same for a path as burp's server prints it: "f:SIZE:PATH", or just its size if it is not
 * ASCII. */
bool inspection_blame_printed(selection_t *selection, bytes_t text, const char *reason);
