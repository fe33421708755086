/* One reader's stream of events. It has only a place in the journal, and a page of events at most,
 * so a reader that stalls costs nothing more as events go by. */
#pragma once

#include "worker/methods/methods.h"

typedef struct {
    enum {
        FROM_START, /* of the journal */
        FROM_NOW,
        FROM_TIME, /* the cursor's `floor` */
        FROM_CURSOR,
    } origin;
    cursor_t cursor;
    event_filter_t filter;
    bytes_t client_limit;
    bool follows;
    bool recaps;
} feed_spec_t;

/* The inventory must be loaded. The spec's bytes must outlive the feed. */
producer_t *feed_new(const backend_t *backend, const feed_spec_t *spec);
