/* What one server's clients are doing. burp gives only totals, so an action is followed from one
 * reply to the next to learn its rate and when it last moved. It reads no clock. */
#pragma once

#include "base/clock.h"
#include "base/runtime/json.h"

enum { TOP_SAMPLES = 11 };

/* A figure that is not known is -1. */
typedef struct {
    const char *client, *name, *phase; /* these point into the reply */
    int64_t pid, backup;
    int64_t bytes, bytes_estimated, percent, bytes_per_second;
    int64_t elapsed_seconds, quiet_seconds;

    uint64_t work; /* changes whenever a counter does */
    nanos_t moved_at;
    struct {
        nanos_t at;
        int64_t bytes;
    } samples[TOP_SAMPLES]; /* the newest first */
    size_t sample_count;
} top_action_t;

/* Start from {0}. */
typedef struct {
    top_action_t *items;
    size_t count;
} top_actions_t;

/* Reads a reply to c:, or NULL for none. The reply must last until the next call has returned. */
void top_actions_update(top_actions_t *actions, const json_t *reply, nanos_t now);
