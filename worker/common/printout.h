/* Text that is made with stdio, and ends up in a blob. */
#pragma once

#include <stdio.h>

#include "base/runtime/alloc.h"
#include "base/runtime/blob.h"

typedef struct {
    FILE *out;
    char *text;
    size_t size;
} printout_t;

static inline FILE *printout_open(printout_t *printout)
{
    return printout->out = must(open_memstream(&printout->text, &printout->size));
}

/* Adds what was printed to the blob. */
static inline void printout_close(printout_t *printout, blob_t *blob)
{
    fclose(printout->out);
    blob_add(blob, (bytes_t){must(printout->text), printout->size});
    free(printout->text);
}
