/* An INI file as a list of entries with their line numbers.
 *
 * It reads as Burp-UI's ConfigObj does: `#` starts a comment unless it is quoted, while `;` and
 * `\` within a value are themselves. A byte order mark and Windows's line ends are fine. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

enum { INI_VALUE_MAX = 4095 };

typedef struct {
    const char *section; /* in lower case; "" before the first */
    const char *name;    /* in lower case */
    const char *value;   /* without its quotes */
    int line;
    int section_line; /* that of the [Section] above it, or 0 */
} ini_entry_t;

typedef struct ini ini_t;

/* Reads a file of up to 1 MB. */
MUST_CHECK ini_t *ini_load(const char *path, problem_t *problem);

/* As ini_load, on text that has been read already. `path` must outlive the result. After a failure,
 * errno is EINVAL if the text is at fault. */
MUST_CHECK ini_t *ini_parse(bytes_t text, const char *path, problem_t *problem);

/* Wipes the values, which may be secrets. */
void ini_destroy(ini_t **ini);

const char *ini_path(const ini_t *ini);

/* Entries in the file's order, then NULL. */
const ini_entry_t *ini_entry(const ini_t *ini, size_t index);

/* The entry, or NULL. Give names in lower case. */
const ini_entry_t *ini_find(const ini_t *ini, const char *section, const char *name);

/* As ini_find, but a missing entry is a problem. */
const ini_entry_t *ini_require(const ini_t *ini, const char *section, const char *name,
                               problem_t *problem);

/* Puts the entry's file, line and name before the sentence in `problem`. Returns false. */
bool ini_blame(const ini_t *ini, const ini_entry_t *entry, problem_t *problem);

/* Writes `name = text`, with the quotes that make it read back the same. */
void ini_write_text(FILE *out, const char *name, const char *text);

/* Checks that the file's `format` in `section` is from 1 to `newest`, a single digit. */
MUST_CHECK bool ini_check_format(const ini_t *ini, const char *section, int newest,
                                 problem_t *problem);
