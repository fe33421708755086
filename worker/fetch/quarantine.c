#include "worker/fetch/quarantine.h"

#include "base/runtime/table.h"

/* Long enough for a replacement to warm up, and well within a request's default time limit. */
#define QUARANTINE_TIME SECONDS(15)

/* The mark's position, or `count`. */
static size_t find(const quarantine_t *quarantine, bytes_t query)
{
    uint64_t hash = quarantine->count ? table_hash(query) : 0;
    size_t at = 0;
    while (at < quarantine->count && quarantine->marks[at].hash != hash)
        at++;
    return at;
}

static bool remove_at(quarantine_t *quarantine, size_t at)
{
    if (at == quarantine->count)
        return false;
    memmove(quarantine->marks + at, quarantine->marks + at + 1,
            (--quarantine->count - at) * sizeof *quarantine->marks);
    return true;
}

void quarantine_add(quarantine_t *quarantine, bytes_t query, nanos_t now)
{
    if (!quarantine_clear(quarantine, query) && quarantine->count == QUARANTINE_MAX)
        remove_at(quarantine, 0);
    quarantine->marks[quarantine->count].hash = table_hash(query);
    quarantine->marks[quarantine->count++].until = now + QUARANTINE_TIME;
}

bool quarantine_has(const quarantine_t *quarantine, bytes_t query)
{
    return find(quarantine, query) < quarantine->count;
}

bool quarantine_clear(quarantine_t *quarantine, bytes_t query)
{
    return remove_at(quarantine, find(quarantine, query));
}

bool quarantine_expire(quarantine_t *quarantine, nanos_t now)
{
    bool expired = false;
    while (quarantine->count && now >= quarantine->marks[0].until)
        expired = remove_at(quarantine, 0);
    return expired;
}
