/* A reader's place in a server's events. Callers keep it as text, so its form has a version. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

typedef struct {
    /* For the journal that it came from. */
    int64_t journal; /* its id, or 0 */
    int64_t serial;  /* the reader has had the events up to this one */

    /* For any other journal. Both are Unix times. */
    int64_t complete_until; /* the reader has had all that happened before */
    int64_t floor;          /* it wants nothing from before */
} cursor_t;

/* No time in a cursor is later, so none overflows as a serial. */
#define CURSOR_TIME_MAX ((int64_t)1 << 40)

void cursor_print(FILE *out, const cursor_t *cursor);
MUST_CHECK bool cursor_parse(bytes_t text, cursor_t *cursor, problem_t *problem);
