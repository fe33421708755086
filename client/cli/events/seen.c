#include "client/cli/events/seen.h"

#include <endian.h>
#include <sodium.h>

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

struct seen {
    zhashx_t *table; /* its keys and values are in the ring */
    size_t added;
    uint64_t ring[SEEN_MAX];
};

seen_t *seen_new(void)
{
    seen_t *seen = NEW(seen_t);
    seen->table = table_by_number();
    return seen;
}

void seen_destroy(seen_t **seen)
{
    if (*seen)
        zhashx_destroy(&(*seen)->table);
    free(*seen);
    *seen = NULL;
}

uint64_t seen_digest(const char *id)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t digest;
    crypto_shorthash((unsigned char *)&digest, (const unsigned char *)id, strlen(id), key);
    return le64toh(digest);
}

bool seen_has(const seen_t *seen, uint64_t digest)
{
    return zhashx_lookup(seen->table, &digest) != NULL;
}

void seen_add(seen_t *seen, uint64_t digest)
{
    if (seen_has(seen, digest))
        return;
    uint64_t *slot = &seen->ring[seen->added % SEEN_MAX];
    if (seen->added++ >= SEEN_MAX)
        zhashx_delete(seen->table, slot);
    *slot = digest;
    zhashx_insert(seen->table, slot, slot);
}

size_t seen_count(const seen_t *seen)
{
    return MIN(seen->added, (size_t)SEEN_MAX);
}

uint64_t seen_at(const seen_t *seen, size_t index)
{
    return seen->ring[(seen->added - seen_count(seen) + index) % SEEN_MAX];
}
