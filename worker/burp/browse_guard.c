#include "worker/burp/browse_guard.h"

#include <stdlib.h>

#include "base/runtime/table.h"

/* Never 0. */
static uint64_t backup_hash(const query_t *query)
{
    return (table_hash(query->client) + query->backup) | 1ULL << 63;
}

bool browse_guard_trusts(browse_guard_t *guard, const query_t *query, bytes_t reply)
{
    offsets_t *offsets = offsets_of_listing(reply);
    if (!offsets) /* it has not opened the manifest */
        return true;
    browse_guard_t last = *guard;
    *guard = (browse_guard_t){backup_hash(query), offsets->backups[0].timestamp,
                              offsets->backups[0].finished};
    free(offsets);
    return guard->backup != last.backup ||
           (guard->timestamp == last.timestamp && guard->finished == last.finished);
}

void browse_guard_doubt(browse_guard_t *guard, const query_t *query)
{
    *guard = (browse_guard_t){.backup = backup_hash(query), .timestamp = -1};
}
