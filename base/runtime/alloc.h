/* Allocation for the programs, which end if a small one fails. Whatever can be large is checked
 * where it is made, and the library never comes here. */
#pragma once

#include <stdlib.h>

#include "base/bytes.h"
#include "base/macros.h"

_Noreturn void out_of_memory(void);

/* Returns `pointer`, or ends the process if it is NULL. */
__attribute__((returns_nonnull)) void *must(void *pointer);

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

/* A copy that ends in NUL. */
MUST_CHECK char *must_copy(bytes_t bytes);
MUST_CHECK PRINTF_LIKE(1) char *must_format(const char *format, ...);

/* Returns `array`, which holds `count` items, with room for one more. */
MUST_CHECK void *must_grow(void *array, size_t count, size_t item_size);
