/* Makes bytes from burp and from callers safe to show. File names can hold anything. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/macros.h"

/* Selects UTF-8. Call it once, before the rest. */
void text_init(void);

/* The size of the first character, or 0 if there is no valid one. `bytes` must not be empty. */
size_t text_decode(bytes_t bytes, wchar_t *character);

/* A copy that is printable UTF-8: any other byte is spelled \xNN. */
MUST_CHECK char *text_printable(bytes_t bytes);

/* The terminal columns that printable text takes. */
size_t text_width(const char *printable);

/* Writes a JSON string. A byte that isn't UTF-8 becomes \udcNN, as Python's surrogateescape. */
void text_write_json(FILE *out, bytes_t bytes);

/* The size of the longest start of `bytes` that is UTF-8. */
size_t text_utf8_span(bytes_t bytes);
