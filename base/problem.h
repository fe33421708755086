/* Why something failed, as a sentence for the user. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char text[768];
} problem_t;

__attribute__((format(printf, 2, 3))) void problem_set(problem_t *problem, const char *format, ...);

/* Sets the sentence and is false: `return FAIL(problem, "...")`. The arguments may quote the
 * sentence that they replace. */
#define FAIL(problem, ...) (problem_set(problem, __VA_ARGS__), false)
