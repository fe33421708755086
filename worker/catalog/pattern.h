/* The patterns of `find`, which docs/catalog.md describes.
 *
 * fnmatch doesn't serve: one byte that is not UTF-8 changes how it reads a whole name, and it can't
 * say which text a match must hold. A match takes at most the pattern's length times the path's. */
#pragma once

#include "base/macros.h"
#include "base/problem.h"
#include "worker/catalog/trigrams.h"

enum { PATTERN_MAX = 1024 };

typedef struct pattern pattern_t;

/* NULL if the text is not a pattern. */
MUST_CHECK pattern_t *pattern_new(bytes_t text, bool ignores_case, problem_t *problem);
void pattern_destroy(pattern_t **pattern);

/* The path is as path.h describes. */
bool pattern_matches(const pattern_t *pattern, bytes_t path);

/* What every path that matches must hold. */
const trigrams_t *pattern_trigrams(const pattern_t *pattern);
