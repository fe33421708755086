/* The `missing` rows of an answer, summed up in a few lines however many clients they name. */
#pragma once

#include "base/runtime/json.h"

enum { MISSING_GROUPS_MAX = 10 };

typedef struct {
    char *server, *reason;
    char *examples; /* the first few clients, each with its backups */
    int64_t clients;
} missing_group_t;

/* Start from {0}. */
typedef struct {
    missing_group_t groups[MISSING_GROUPS_MAX];
    size_t count;
    int64_t others; /* rows for which there was no group left */
} missing_t;

/* `server` is "" if the user named none. */
void missing_add(missing_t *missing, const char *server, const json_t *row);

/* One printable line for each server and reason. */
void missing_write(const missing_t *missing, FILE *out);

void missing_clear(missing_t *missing);
