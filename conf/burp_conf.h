/* burp's own configuration files. They are not INI: a # within a line is no comment, and a line
 * `. PATTERN` includes other files. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

/* The last value of a setting in the file and those that it includes, or "". Free it. NULL if one
 * of them can't be read. */
MUST_CHECK char *burp_conf_get(const char *path, const char *name, problem_t *problem);

/* The address that a client's file sends its monitor to, which tells one burp server from another.
 * Free it. NULL if the file can't be read. */
MUST_CHECK char *burp_conf_origin(const char *path, problem_t *problem);

typedef struct {
    bytes_t name, value; /* of a setting, as it is written */
    bytes_t included;    /* a pattern for files */
} burp_line_t;

/* The parts that the line does not have are empty. */
burp_line_t burp_conf_parse_line(bytes_t line);

/* The value as burp reads it. One in quotes ends at the closing quote, whatever follows, and in it
 * a backslash escapes the next character. Free it. */
MUST_CHECK char *burp_conf_unquote(bytes_t value);
