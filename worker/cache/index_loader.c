#include "worker/cache/index_loader.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"

#define LOAD_TIMEOUT SECONDS(5)

typedef struct load {
    query_t backup; /* the client's name is stored behind the struct */
    waitlist_t waitlist;
    TAILQ_ENTRY(load) in_line;
} load_t;

struct index_loader {
    context_t *context;
    lru_t *lru;
    indexer_t *indexer;
    saved_indexes_t *saved;
    TAILQ_HEAD(, load) loads;
    enum { LOADER_IDLE, LOADER_READING, LOADER_OVERDUE } state; /* as to the first load */
    alarm_t overdue;
};

const saved_index_t *index_loader_find(index_loader_t *loader, const query_t *query)
{
    const saved_index_t *saved = saved_indexes_find(loader->saved, query);
    bool is_usable = saved && loader->state != LOADER_OVERDUE &&
                     indexer_may_hold(loader->indexer, saved->entries, saved->file.size);
    return is_usable ? saved : NULL;
}

static void free_nothing(void *value)
{
}

/* An entry of the index's size stands in for it in the LRU while it is read. False if a build has
 * reserved too much of the budget. */
static bool make_room(index_loader_t *loader, load_t *load, size_t size)
{
    lru_put(loader->lru, LRU_LOAD, &load->backup, load, size, free_nothing, NEVER);
    return lru_get(loader->lru, LRU_LOAD, &load->backup) != NULL;
}

static void end_first(index_loader_t *loader, nanos_t now)
{
    load_t *load = TAILQ_FIRST(&loader->loads);
    TAILQ_REMOVE(&loader->loads, load, in_line);
    waitlist_wake(&load->waitlist, STATUS_OK, "", now);
    free(load);
}

static void on_read(void *arg, const cached_index_t *cached, nanos_t now);

static void start_next(index_loader_t *loader, nanos_t now)
{
    for (load_t *load; loader->state == LOADER_IDLE && (load = TAILQ_FIRST(&loader->loads));) {
        const saved_index_t *saved = index_loader_find(loader, &load->backup);
        if (saved && !TAILQ_EMPTY(&load->waitlist) && make_room(loader, load, saved->file.size)) {
            loader->state = LOADER_READING;
            timers_set(loader->context->timers, &loader->overdue, now + LOAD_TIMEOUT);
            saved_indexes_read(loader->saved, saved, on_read, loader);
        } else {
            end_first(loader, now);
        }
    }
}

static void on_read(void *arg, const cached_index_t *cached, nanos_t now)
{
    index_loader_t *loader = arg;
    const query_t *backup = &TAILQ_FIRST(&loader->loads)->backup;
    loader->state = LOADER_IDLE;
    timers_cancel(loader->context->timers, &loader->overdue);
    lru_forget(loader->lru, LRU_LOAD, backup);
    if (cached && index_loader_find(loader, backup)) /* its number of entries is known by now */
        indexer_put(loader->indexer, backup, cached);
    end_first(loader, now);
    start_next(loader, now);
}

/* A disk that hangs must not hold up what burp can answer. */
static void on_overdue(void *arg, nanos_t now)
{
    index_loader_t *loader = arg;
    log_warning("saved indexes: the disk has not answered for %.0f s, so burp is asked meanwhile",
                to_seconds(LOAD_TIMEOUT));
    loader->state = LOADER_OVERDUE;
    load_t *load;
    TAILQ_FOREACH(load, &loader->loads, in_line)
        waitlist_wake(&load->waitlist, STATUS_OK, "", now);
}

static load_t *find_or_add(index_loader_t *loader, const query_t *query)
{
    load_t *load;
    TAILQ_FOREACH(load, &loader->loads, in_line)
        if (load->backup.backup == query->backup && bytes_equal(load->backup.client, query->client))
            return load;
    load = must(calloc(1, sizeof *load + query->client.size));
    bytes_t client = bytes_store(&(char *){(char *)(load + 1)}, query->client);
    load->backup = (query_t){.kind = QUERY_BACKUP, .client = client, .backup = query->backup};
    TAILQ_INIT(&load->waitlist);
    TAILQ_INSERT_TAIL(&loader->loads, load, in_line);
    return load;
}

void index_loader_await(index_loader_t *loader, const query_t *query, wakeup_t *wakeup, nanos_t now)
{
    waitlist_join(&find_or_add(loader, query)->waitlist, wakeup);
    start_next(loader, now);
}

index_loader_t *index_loader_new(context_t *context, lru_t *lru, indexer_t *indexer,
                                 saved_indexes_t *saved)
{
    index_loader_t *loader = NEW(index_loader_t);
    *loader = (index_loader_t){context, lru, indexer, saved, .overdue = {on_overdue, loader}};
    TAILQ_INIT(&loader->loads);
    return loader;
}

void index_loader_destroy(index_loader_t **loader)
{
    if (!*loader)
        return;
    timers_cancel((*loader)->context->timers, &(*loader)->overdue);
    TAILQ_FOREACH_SAFE(load, &(*loader)->loads, in_line)
        free(load);
    free(*loader);
    *loader = NULL;
}
