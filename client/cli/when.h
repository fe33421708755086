/* WHEN, as users type it: a date in local time, or an age. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/macros.h"
#include "base/problem.h"

/* Reads 2026-01-31, that with 14:30 or 14:30:05 after a space or a T, or an age such as 30d. The
 * moment is a Unix time from 0 to `now`. A problem completes a sentence that starts with the
 * option's name. */
MUST_CHECK bool when_parse(const char *text, int64_t now, int64_t *moment, problem_t *problem);

/* Reads a date as when_parse does, and gives the first moment after the day, the minute or the
 * second that it names. It may be in the future. False if the text is no date. */
MUST_CHECK bool when_parse_end(const char *text, int64_t *moment);

/* The first moment at which the local clock shows this date and time. A time that the clock skips
 * is read as if the clock had not changed yet. */
int64_t when_local(struct tm wall);
