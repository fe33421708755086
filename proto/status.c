#include "proto/status.h"

static const char *const names[] = {
    [STATUS_OK] = "ok",
    [STATUS_NOT_FOUND] = "not_found",
    [STATUS_BAD_QUERY] = "bad_query",
    [STATUS_DENIED] = "denied",
    [STATUS_BUSY] = "busy",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_UNAVAILABLE] = "unavailable",
    [STATUS_BURP_ERROR] = "burp_error",
    [STATUS_TOO_LARGE] = "too_large",
    [STATUS_UNSUPPORTED] = "unsupported",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_UNKNOWN] = "unknown",
};

const char *status_name(status_t status)
{
    return names[status < STATUS_UNKNOWN ? status : STATUS_UNKNOWN];
}

status_t status_parse(bytes_t name)
{
    status_t status = STATUS_OK;
    while (status < STATUS_UNKNOWN && !bytes_are(name, names[status]))
        status++;
    return status;
}
