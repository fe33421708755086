#include "worker/cache/lru.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

enum {
    OVERHEAD = 320, /* for each entry: the table's item, and what malloc wastes, as measured */
    KEY_SIZE = 1 + QUERY_TEXT_SIZE,
};

typedef struct entry {
    bytes_t key; /* stored behind the struct */
    void *value;
    lru_free_fn *free_value;
    size_t size;
    nanos_t expires_at;
    TAILQ_ENTRY(entry) by_use;
    TAILQ_ENTRY(entry) by_expiry;
} entry_t;

struct lru {
    const int64_t *budget;
    size_t size;
    size_t reserved;
    zhashx_t *by_key;
    TAILQ_HEAD(, entry) by_use; /* oldest first */
    TAILQ_HEAD(, entry) by_expiry;
};

lru_t *lru_new(const int64_t *budget)
{
    lru_t *lru = NEW(lru_t);
    lru->budget = budget;
    lru->by_key = table_by_bytes();
    TAILQ_INIT(&lru->by_use);
    TAILQ_INIT(&lru->by_expiry);
    return lru;
}

static bytes_t key_of(lru_kind_t kind, const query_t *query, char buffer[static KEY_SIZE])
{
    buffer[0] = (char)kind;
    return (bytes_t){buffer, 1 + query_format(query, buffer + 1).size};
}

static entry_t *find(lru_t *lru, lru_kind_t kind, const query_t *query)
{
    char buffer[KEY_SIZE];
    bytes_t key = key_of(kind, query, buffer);
    return zhashx_lookup(lru->by_key, &key);
}

static size_t room(const lru_t *lru)
{
    return (size_t)*lru->budget - MIN((size_t)*lru->budget, lru->reserved);
}

static void drop(lru_t *lru, entry_t *entry)
{
    zhashx_delete(lru->by_key, &entry->key);
    TAILQ_REMOVE(&lru->by_use, entry, by_use);
    if (entry->expires_at != NEVER)
        TAILQ_REMOVE(&lru->by_expiry, entry, by_expiry);
    lru->size -= entry->size;
    entry->free_value(entry->value);
    free(entry);
}

static void shrink_to(lru_t *lru, size_t size)
{
    TAILQ_FOREACH_SAFE(entry, &lru->by_use, by_use) {
        if (lru->size <= size)
            break;
        drop(lru, entry);
    }
}

void lru_destroy(lru_t **lru)
{
    if (!*lru)
        return;
    shrink_to(*lru, 0);
    zhashx_destroy(&(*lru)->by_key);
    free(*lru);
    *lru = NULL;
}

void lru_put(lru_t *lru, lru_kind_t kind, const query_t *query, void *value, size_t size,
             lru_free_fn *free_value, nanos_t expires_at)
{
    lru_forget(lru, kind, query);
    char buffer[KEY_SIZE];
    bytes_t key = key_of(kind, query, buffer);
    size += sizeof(entry_t) + key.size + OVERHEAD;
    if (size > room(lru)) {
        free_value(value);
        return;
    }
    shrink_to(lru, room(lru) - size);

    entry_t *entry = must(malloc(sizeof *entry + key.size));
    *entry = (entry_t){
        {memcpy(entry + 1, key.data, key.size), key.size}, value, free_value, size, expires_at};
    zhashx_insert(lru->by_key, &entry->key, entry);
    TAILQ_INSERT_TAIL(&lru->by_use, entry, by_use);
    if (expires_at != NEVER)
        TAILQ_INSERT_TAIL(&lru->by_expiry, entry, by_expiry);
    lru->size += size;
}

void *lru_get(lru_t *lru, lru_kind_t kind, const query_t *query)
{
    entry_t *entry = find(lru, kind, query);
    if (!entry)
        return NULL;
    TAILQ_REMOVE(&lru->by_use, entry, by_use);
    TAILQ_INSERT_TAIL(&lru->by_use, entry, by_use);
    return entry->value;
}

void lru_forget(lru_t *lru, lru_kind_t kind, const query_t *query)
{
    entry_t *entry = find(lru, kind, query);
    if (entry)
        drop(lru, entry);
}

void lru_evict(lru_t *lru, nanos_t now)
{
    TAILQ_FOREACH_SAFE(entry, &lru->by_expiry, by_expiry) {
        if (now < entry->expires_at)
            break;
        drop(lru, entry);
    }
    shrink_to(lru, room(lru));
}

void lru_reserve(lru_t *lru, size_t size)
{
    lru->reserved = size;
    shrink_to(lru, room(lru));
}

size_t lru_size(const lru_t *lru)
{
    return lru->size + lru->reserved;
}
