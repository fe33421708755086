/* Prints the rows of `find` and `history` for people, and then how to get the newest back. */
#pragma once

#include "base/runtime/json.h"

/* Start from {0}, with `out` set. */
typedef struct {
    FILE *out;
    bool shows_owner; /* and the mode */
    char *heading;    /* the last one */
    struct {
        char *server, *client, *path; /* NULL until there is a row */
        uint32_t backup;
        bool is_file, is_directory;
        int64_t saved, mtime;
    } newest;
} versions_t;

/* A result_fn, whose argument is the versions_t. */
void versions_print(void *arg, const json_t *row);

/* Prints the command that restores the newest version, if there was any, and clears `versions`. */
void versions_end(versions_t *versions);
