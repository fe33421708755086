/* The arguments of `burp -a r`, and its refusals.
 *
 * burp cuts a regex at about 500 bytes without a word, and may then
 * restore the whole backup, so none of these is longer than burp takes. Free them. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "proto/status.h"

/* For these paths and all that is below them. The root is "". NULL if they don't fit. */
MUST_CHECK char *restore_regex_for_all(char *const *paths, size_t count);

/* For all paths that start so, and perhaps more. */
MUST_CHECK char *restore_regex_below(bytes_t start);

/* For one path. If that is too long, only its end is matched, and so perhaps its namesakes too. */
MUST_CHECK char *restore_regex_for_one(const char *path, bool is_directory);

/* The command, for a user to paste into a POSIX shell. */
void restore_command_write(FILE *out, const char *client, uint32_t backup, const char *regex);

typedef struct {
    const char *sign; /* in what burp prints */
    status_t status;
    const char *cause;
} restore_refusal_t;

/* NULL if the output shows none. */
const restore_refusal_t *restore_find_refusal(bytes_t output);
