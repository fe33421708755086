/* Strict readers for the values that users type, in files and on the command line.
 * A problem completes a sentence that starts with the value's name. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"

enum { NAME_SIZE = 65, ENDPOINT_SIZE = 288 }; /* with the final NUL */

MUST_CHECK bool value_boolean(const char *text, bool *value, problem_t *problem);
MUST_CHECK bool value_count(const char *text, int64_t *value, problem_t *problem);

/* Bytes, or a number with K, M or G. */
MUST_CHECK bool value_size(const char *text, int64_t *value, problem_t *problem);

/* Seconds, or a number with s, m, h, d or w. It may have a fraction. */
MUST_CHECK bool value_duration(const char *text, nanos_t *value, problem_t *problem);

/* As a duration, but it must have its unit, since a bare 2 is as likely to mean days. */
MUST_CHECK bool value_age(const char *text, int64_t *seconds, problem_t *problem);

/* A share such as 50% or 0.5, as a whole percent from 0 to 100. */
MUST_CHECK bool value_percent(const char *text, int64_t *value, problem_t *problem);

/* The name of a server or of a key. */
MUST_CHECK bool value_name(bytes_t text, problem_t *problem);

/* tcp://HOST:PORT */
MUST_CHECK bool value_endpoint(bytes_t text, problem_t *problem);

typedef struct {
    char host[ENDPOINT_SIZE]; /* without brackets, and with 0.0.0.0 for * */
    int64_t port;
} address_t;

/* Takes apart what value_endpoint accepts. */
MUST_CHECK bool value_address(bytes_t text, address_t *address, problem_t *problem);

/* Checks each item of a comma-separated list. */
MUST_CHECK bool value_list(const char *text, bool (*check)(bytes_t, problem_t *),
                           problem_t *problem);
