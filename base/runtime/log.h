/* A daemon's log: one line an event on standard error, always printable. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

typedef enum { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG } log_level_t;

void log_init(const char *program, bool verbose);
PRINTF_LIKE(2) void log_at(log_level_t level, const char *format, ...);

/* The level for a warning that strangers can bring about, who must not be able to fill the log: it
 * is a warning at most every 10 s. *warned_at starts as LONG_AGO. */
log_level_t log_sparingly(nanos_t *warned_at, nanos_t now);

#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
