/* How a request can end. libburpmq publishes these numbers; the wire carries the names. */
#pragma once

#include "base/bytes.h"

typedef enum {
    STATUS_OK,
    STATUS_NOT_FOUND,
    STATUS_BAD_QUERY,
    STATUS_DENIED,
    STATUS_BUSY,
    STATUS_TIMEOUT,
    STATUS_UNAVAILABLE,
    STATUS_BURP_ERROR,
    STATUS_TOO_LARGE,
    STATUS_UNSUPPORTED,
    STATUS_CANCELLED,
    STATUS_UNKNOWN, /* a failure that a later release has a name for */
} status_t;

const char *status_name(status_t status);
status_t status_parse(bytes_t name);
