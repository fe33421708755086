/* With monitor_browse_cache on, a child keeps the tree of the last backup that it browsed, and
 * knows it only by client and number. It would go on showing that tree for a later backup of the
 * same number, or an empty one for a backup that was unfinished then. No reply says whether the
 * cache is on, so every child is taken to have it. */
#pragma once

#include "worker/burp/reply_offsets.h"

/* All zeroes is a child that has browsed nothing. */
typedef struct {
    uint64_t backup; /* its hash */
    int64_t timestamp;
    bool finished;
} browse_guard_t;

/* Notes a child's reply to a directory. False if it may show another backup's files: the child
 * must then be replaced. */
MUST_CHECK bool browse_guard_trusts(browse_guard_t *guard, const query_t *query, bytes_t reply);

/* Notes a reply that was thrown away unread. */
void browse_guard_doubt(browse_guard_t *guard, const query_t *query);
