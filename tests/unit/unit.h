/* cmocka, and what the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/runtime/alloc.h"

#define assert_bytes(bytes, text)          \
    do {                                   \
        char *actual = must_copy(bytes);   \
        assert_string_equal(actual, text); \
        free(actual);                      \
    } while (0)

#define assert_mentions(text, part)                      \
    do {                                                 \
        if (!strstr(text, part))                         \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)
