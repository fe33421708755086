#include "base/runtime/table.h"

#include <sodium.h>

#include "base/runtime/alloc.h"

uint64_t table_hash(bytes_t bytes)
{
    static unsigned char secret[crypto_shorthash_KEYBYTES];
    static bool chosen;
    if (!chosen)
        crypto_shorthash_keygen(secret);
    chosen = true;

    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)bytes.data, bytes.size, secret);
    return hash;
}

static size_t hash_bytes(const void *key)
{
    return (size_t)table_hash(*(const bytes_t *)key);
}

static int bytes_differ(const void *a, const void *b)
{
    return !bytes_equal(*(const bytes_t *)a, *(const bytes_t *)b);
}

static size_t hash_number(const void *key)
{
    return (size_t)table_hash((bytes_t){key, sizeof(uint64_t)});
}

static int numbers_differ(const void *a, const void *b)
{
    return *(const uint64_t *)a != *(const uint64_t *)b;
}

static zhashx_t *table_new(zhashx_hash_fn *hash, zhashx_comparator_fn *differ)
{
    zhashx_t *table = must(zhashx_new());
    zhashx_set_key_hasher(table, hash);
    zhashx_set_key_comparator(table, differ);
    zhashx_set_key_duplicator(table, NULL);
    zhashx_set_key_destructor(table, NULL);
    return table;
}

zhashx_t *table_by_bytes(void)
{
    return table_new(hash_bytes, bytes_differ);
}

zhashx_t *table_by_number(void)
{
    return table_new(hash_number, numbers_differ);
}
