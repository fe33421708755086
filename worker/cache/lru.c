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
    size_t set_aside;
    zhashx_t *by_key;
    TAILQ_HEAD(, entry) by_use; /* oldest first */
    TAILQ_HEAD(, entry) by_expiry;
};

lru_t *lru_new(const int64_t *budget)
{
    lru_t *memory = NEW(lru_t);
    memory->budget = budget;
    memory->by_key = table_by_bytes();
    TAILQ_INIT(&memory->by_use);
    TAILQ_INIT(&memory->by_expiry);
    return memory;
}

uint64_t backup_hash(const query_t *query)
{
    return (table_hash(query->client) + query->backup) | 1ULL << 63;
}

static bytes_t key_of(shelf_t shelf, const query_t *query, char buffer[static KEY_SIZE])
{
    buffer[0] = (char)shelf;
    return (bytes_t){buffer, 1 + query_format(query, buffer + 1).size};
}

static entry_t *find(lru_t *memory, shelf_t shelf, const query_t *query)
{
    char buffer[KEY_SIZE];
    bytes_t key = key_of(shelf, query, buffer);
    return zhashx_lookup(memory->by_key, &key);
}

static size_t room(const lru_t *memory)
{
    return (size_t)*memory->budget - MIN((size_t)*memory->budget, memory->set_aside);
}

static void drop(lru_t *memory, entry_t *entry)
{
    zhashx_delete(memory->by_key, &entry->key);
    TAILQ_REMOVE(&memory->by_use, entry, by_use);
    if (entry->expires_at != NEVER)
        TAILQ_REMOVE(&memory->by_expiry, entry, by_expiry);
    memory->size -= entry->size;
    entry->free_value(entry->value);
    free(entry);
}

static void shrink_to(lru_t *memory, size_t size)
{
    TAILQ_FOREACH_SAFE(entry, &memory->by_use, by_use) {
        if (memory->size <= size)
            break;
        drop(memory, entry);
    }
}

void lru_destroy(lru_t **memory)
{
    if (!*memory)
        return;
    shrink_to(*memory, 0);
    zhashx_destroy(&(*memory)->by_key);
    free(*memory);
    *memory = NULL;
}

void lru_put(lru_t *memory, shelf_t shelf, const query_t *query, void *value, size_t size,
             lru_free_fn *free_value, nanos_t expires_at)
{
    lru_forget(memory, shelf, query);
    char buffer[KEY_SIZE];
    bytes_t key = key_of(shelf, query, buffer);
    size += sizeof(entry_t) + key.size + OVERHEAD;
    if (size > room(memory)) {
        free_value(value);
        return;
    }
    shrink_to(memory, room(memory) - size);

    entry_t *entry = must(malloc(sizeof *entry + key.size));
    *entry = (entry_t){
        {memcpy(entry + 1, key.data, key.size), key.size}, value, free_value, size, expires_at};
    zhashx_insert(memory->by_key, &entry->key, entry);
    TAILQ_INSERT_TAIL(&memory->by_use, entry, by_use);
    if (expires_at != NEVER)
        TAILQ_INSERT_TAIL(&memory->by_expiry, entry, by_expiry);
    memory->size += size;
}

void *lru_get(lru_t *memory, shelf_t shelf, const query_t *query)
{
    entry_t *entry = find(memory, shelf, query);
    if (!entry)
        return NULL;
    TAILQ_REMOVE(&memory->by_use, entry, by_use);
    TAILQ_INSERT_TAIL(&memory->by_use, entry, by_use);
    return entry->value;
}

void lru_forget(lru_t *memory, shelf_t shelf, const query_t *query)
{
    entry_t *entry = find(memory, shelf, query);
    if (entry)
        drop(memory, entry);
}

void lru_tidy(lru_t *memory, nanos_t now)
{
    TAILQ_FOREACH_SAFE(entry, &memory->by_expiry, by_expiry) {
        if (now < entry->expires_at)
            break;
        drop(memory, entry);
    }
    shrink_to(memory, room(memory));
}

void lru_set_aside(lru_t *memory, size_t size)
{
    memory->set_aside = size;
    shrink_to(memory, room(memory));
}

size_t lru_size(const lru_t *memory)
{
    return memory->size + memory->set_aside;
}
