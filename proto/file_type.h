/* The kinds of entry in a backup, by their names in rows and in the command's JSON. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t bits; /* of a mode */
    char letter;  /* as ls shows it */
    const char *name;
} file_type_t;

const file_type_t *file_type_of(int64_t mode);
