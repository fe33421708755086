/* The rows of `du`, kept until the last has come, so that the largest can be printed first. */
#pragma once

#include "base/runtime/json.h"

typedef struct {
    char *path;
    char *json; /* the row as it came */
    int64_t bytes, files, growth;
} usage_row_t;

/* Start from {0}, with the first four members set. */
typedef struct {
    FILE *out;
    bool is_json, has_bars;
    bool is_comparison; /* with another backup */
    usage_row_t *rows;
    size_t count;
} usage_t;

/* A result_fn, whose argument is the usage_t. */
void usage_add(void *arg, const json_t *row);

/* Prints the rows and clears `usage`. Only in a complete answer is the last row the total. */
void usage_end(usage_t *usage, bool is_complete);
