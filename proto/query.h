/* burp's queries, parsed strictly. burp itself skips what it doesn't understand and obeys `j:`
 * anywhere, so only text that query_format has rebuilt may reach a child. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

/* Over 32,024 bytes, a child spins or exits. */
enum { QUERY_MAX = 32000, QUERY_TEXT_SIZE = QUERY_MAX + 2 };

typedef enum {
    QUERY_CLIENTS,   /* c: */
    QUERY_CLIENT,    /* c:X */
    QUERY_BACKUP,    /* c:X:b:N */
    QUERY_LOG,       /* c:X:b:N:l:LOG */
    QUERY_DIRECTORY, /* c:X:b:N:p:PATH */
    QUERY_FILES,     /* c:X:b:N:p:* */
} query_kind_t;

/* It points into the text that was parsed. */
typedef struct {
    query_kind_t kind;
    bytes_t client;
    uint32_t backup;
    bytes_t log;
    bytes_t path; /* as burp understands it: no final slash, unless it is "/" */
} query_t;

MUST_CHECK bool query_parse(query_t *query, bytes_t text, problem_t *problem);

/* Whether burp can be asked about a client of this name. */
MUST_CHECK bool query_check_client(bytes_t name, problem_t *problem);

/* The path as burp understands it: without final slashes, unless it is "/". */
bytes_t query_trim_path(bytes_t path);

/* The one spelling of the query, written to `buffer`, with no newline after it. */
bytes_t query_format(const query_t *query, char buffer[static QUERY_TEXT_SIZE]);

/* The same query, pointing into `text`, which is a copy of what query_format made of it. */
query_t query_within(const query_t *query, bytes_t text);

/* Whether burp reads a whole manifest to answer it. */
static inline bool query_browses(const query_t *query)
{
    return query->kind == QUERY_DIRECTORY || query->kind == QUERY_FILES;
}
