/* Prints the rows of `diff` for people, and their totals. */
#pragma once

#include "base/runtime/json.h"

enum { CHANGE_KINDS = 4 };

/* Start from {0}, with `out` set. */
typedef struct {
    FILE *out;
    int64_t rows;
    int64_t counts[CHANGE_KINDS];
    int64_t growth; /* of the regular files */
} changes_t;

/* A result_fn, whose argument is the changes_t. */
void changes_print(void *arg, const json_t *row);

void changes_print_totals(const changes_t *changes);
