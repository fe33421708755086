/* The limits by which one burp client's health is judged. */
#pragma once

#include "conf/settings.h"

typedef struct {
    int64_t warn, crit; /* seconds */
    int64_t shrink;     /* percent; 0 is off */
    bool ignore;
} health_limits_t;

/* `labels` ends with NULL. `warn` and `crit` are the caller's, in seconds, or -1. They replace
 * those of [Health], not a group's own. The result never has warn above crit. */
health_limits_t health_limits(const settings_t *settings, const char *burp_client,
                              const char *const *labels, int64_t warn, int64_t crit);
