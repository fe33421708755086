/* Text that is made with stdio, and ends up in a string or a blob. */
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

/* Closes it, and returns what was printed. Free that. */
static inline char *printout_take(printout_t *printout)
{
    fclose(printout->out);
    return must(printout->text);
}

/* Closes it, and adds what was printed to the blob. */
static inline void printout_close(printout_t *printout, blob_t *blob)
{
    char *text = printout_take(printout);
    blob_add(blob, (bytes_t){text, printout->size});
    free(text);
}
