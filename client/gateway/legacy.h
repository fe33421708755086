/* bui-monitor's protocol, apart from its I/O.
 *
 * A request is an 8-byte big-endian length and that much JSON. The reply is "OK" or "ER" with a
 * length and a body, or "KO" alone, which Burp-UI takes for an empty list. */
#pragma once

#include <burpmq.h>

#include "conf/settings.h"

enum {
    LEGACY_LENGTH_SIZE = 8,
    LEGACY_REQUEST_MAX = 256 * 1024, /* the longest query, with every byte spelled \uXXXX */
};

typedef enum {
    LEGACY_PROBE, /* it gets no reply */
    LEGACY_WRONG_PASSWORD,
    LEGACY_BAD,
    LEGACY_QUERY,
    LEGACY_CLIENT_VERSION,
    LEGACY_SERVER_VERSION,
    LEGACY_STATISTICS,
    LEGACY_MONITOR_VERSION,
    LEGACY_BATCH_LIST_SUPPORTED,
} legacy_kind_t;

typedef struct {
    legacy_kind_t kind;
    const char *fault; /* why it is LEGACY_BAD */
    char *query;       /* the caller frees it */
    double timeout;
    double max_age;
} legacy_request_t;

uint64_t legacy_length(const char prefix[static LEGACY_LENGTH_SIZE]);
legacy_request_t legacy_parse(bytes_t body, const settings_t *settings);

/* The whole reply, for the caller to free. It is empty if there is no memory for it.
 * `answer` is the broker's, for the kinds that need one. */
bytes_t legacy_reply(const legacy_request_t *request, const burpmq_reply_t *answer);
bytes_t legacy_error(const char *text);
