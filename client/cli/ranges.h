/* Backups' numbers as people read them: "backup 7", or "backups 3-17, 19". */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* Start from {0}. */
typedef struct {
    uint32_t *numbers;
    size_t count;
} ranges_t;

/* In any order. */
void ranges_add(ranges_t *ranges, uint32_t number);

/* Returns the text, for the caller to free, and clears *ranges. */
MUST_CHECK char *ranges_finish(ranges_t *ranges);
