#include "worker/cache/lookup.h"

#include "base/runtime/alloc.h"
#include "worker/burp/reply_reader.h"
#include "worker/cache/splice.h"

enum {
    LOOP_STEPS_MAX = 4096, /* a search through more entries than this is left to the thread */
    BUILDS_AWAITED_MAX = 3,
};

/* What is cached of the backup that a query is about. */
typedef struct {
    const cached_log_t *log;
    const cached_index_t *index;
    nanos_t asked_at;
    int64_t timestamp;
    bool is_saved; /* there is an index, but only on disk */
} part_t;

/* A search of an index for a path, with all that is needed to answer afterwards. */
typedef struct search {
    task_t task;
    lookup_t *lookup;
    file_index_t index;
    blob_t *head;
    nanos_t asked_at;
    index_place_t place;
    bytes_t path; /* stored behind the struct */
} search_t;

void lookup_cancel(lookup_t *lookup)
{
    fetch_cancel(&lookup->waiter);
    waitlist_leave(&lookup->indexed);
    if (lookup->search)
        lookup->search->task.cancelled = true;
    lookup->search = NULL;
}

lookup_stage_t lookup_stage(const lookup_t *lookup)
{
    if (!lookup->waiter)
        return LOOKUP_INDEXING;
    return fetch_is_under_way(lookup->waiter) ? LOOKUP_AT_BURP : LOOKUP_QUEUED;
}

/* The handler may free the lookup, so nothing may touch that afterwards. */
static void finish(lookup_t *lookup, lookup_result_t result, nanos_t now)
{
    lookup_cancel(lookup);
    lookup->spec.done(lookup->spec.arg, &result, now);
}

static void finish_from_cache(lookup_t *lookup, lookup_result_t result, nanos_t now)
{
    lookup->sources->context->metrics.memory_hits++;
    finish(lookup, result, now);
}

static void fail(lookup_t *lookup, status_t status, const char *text, nanos_t now)
{
    finish(lookup, (lookup_result_t){status, text}, now);
}

/* A newline would end the query, so only an index can list a path that holds one. */
static bool needs_index(const lookup_t *lookup)
{
    return lookup->spec.wants_index || bytes_hold(lookup->spec.query.path, '\n');
}

static void fail_without_index(lookup_t *lookup, status_t status, const char *text, nanos_t now)
{
    problem_t problem;
    if (!lookup->spec.wants_index && (status == STATUS_TOO_LARGE || status == STATUS_UNSUPPORTED)) {
        problem_set(&problem, "burp cannot be asked for a path that holds a newline, and %s", text);
        status = STATUS_BAD_QUERY;
        text = problem.text;
    }
    fail(lookup, status, text, now);
}

static void advance(lookup_t *lookup, const cached_reply_t *client, nanos_t now);
static void on_fetched(void *arg, const fetch_result_t *result, nanos_t now);

static void reconsider(void *arg, nanos_t now)
{
    lookup_t *lookup = arg;
    lookup->has_waited = true;
    if (!lookup->spec.withdraws(lookup->spec.arg) && !lookup->skips_cache)
        advance(lookup, NULL, now);
}

static query_t about_client(const lookup_t *lookup)
{
    return (query_t){.kind = QUERY_CLIENT, .client = lookup->spec.query.client};
}

/* Keeps its place in the queue if it is already waiting for that query. */
static void ask(lookup_t *lookup, query_t query, nanos_t not_before, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_fetched, reconsider};
    if (lookup->waiter && lookup->fetching == query.kind)
        return;
    fetch_cancel(&lookup->waiter);
    lookup->fetching = query.kind;
    fetch_spec_t spec = {
        .query = query,
        .not_before = not_before,
        .flow = lookup->spec.flow,
        .priority = lookup->spec.priority,
        .ahead = lookup->has_waited,
        .handlers = &handlers,
        .arg = lookup,
    };
    fetch(lookup->sources->fetcher, &spec, &lookup->waiter, now);
}

static void ask_directly(lookup_t *lookup, nanos_t now)
{
    ask(lookup, lookup->spec.query, lookup->spec.not_before, now);
}

/* The reply to `c:X` is used even if the cache had no room for it. */
static void advance_with(lookup_t *lookup, const fetch_result_t *result, nanos_t now)
{
    query_t query = about_client(lookup);
    if (cache_get_reply(lookup->sources->cache, &query, result->asked_at)) {
        advance(lookup, NULL, now);
        return;
    }
    cached_reply_t client = {result->reply, result->asked_at,
                             offsets_of_client(blob_bytes(result->reply))};
    advance(lookup, &client, now);
    free(client.offsets);
}

static void on_fetched(void *arg, const fetch_result_t *result, nanos_t now)
{
    lookup_t *lookup = arg;
    bool is_answer = lookup->fetching == lookup->spec.query.kind;
    lookup->has_waited = true;
    if (!is_answer && result->status == STATUS_OK) {
        advance_with(lookup, result, now);
    } else if (!is_answer && result->status != STATUS_NOT_FOUND && !needs_index(lookup)) {
        lookup->skips_cache = true;
        ask_directly(lookup, now);
    } else {
        metrics_t *metrics = &lookup->sources->context->metrics;
        metrics->memory_misses++;
        metrics->requests_merged += result->coalesced;
        producer_t *reply = result->reply ? producer_of_blob(result->reply) : NULL;
        finish(lookup, (lookup_result_t){result->status, result->text, result->asked_at, reply},
               now);
    }
}

static void on_indexed(void *arg, status_t status, const char *text, nanos_t now)
{
    if (status == STATUS_OK)
        advance(arg, NULL, now);
    else
        fail_without_index(arg, status, text, now);
}

static void await_index(lookup_t *lookup, const backup_t *backup, nanos_t now)
{
    problem_t problem;
    status_t status = lookup->spec.wants_index ? STATUS_NOT_FOUND : STATUS_UNSUPPORTED;
    fetch_cancel(&lookup->waiter);
    if (!backup) {
        status = STATUS_NOT_FOUND;
        problem_set(&problem, NO_SUCH_BACKUP);
    } else if (!backup->finished) {
        problem_set(&problem, "the backup has not finished");
    } else if (!backup->has_manifest || !backup->has_logs) {
        problem_set(&problem, "burp has no list of the backup's files");
    } else if (lookup->builds_awaited++ == BUILDS_AWAITED_MAX) {
        status = STATUS_BUSY;
        problem_set(&problem, "the backup's index keeps being evicted. Raise the worker's memory");
    } else {
        lookup->indexed = (wakeup_t){on_indexed, lookup};
        status = indexer_await(lookup->sources->indexer, &lookup->spec.query, backup->timestamp,
                               &lookup->indexed, now, &problem);
    }
    if (status != STATUS_OK)
        fail_without_index(lookup, status, problem.text, now);
}

static void await_load(lookup_t *lookup, nanos_t now)
{
    fetch_cancel(&lookup->waiter);
    lookup->has_awaited_load = true; /* only once, in case the index is evicted again at once */
    lookup->indexed = (wakeup_t){on_indexed, lookup};
    index_loader_await(lookup->sources->loader, &lookup->spec.query, &lookup->indexed, now);
}

static void conclude_search(search_t *search, nanos_t now)
{
    lookup_t *lookup = search->lookup;
    lookup->search = NULL;
    lookup_result_t result = {STATUS_OK,     "", search->asked_at, NULL, &search->index,
                              &search->place};
    if (search->place.outcome != PATH_AMBIGUOUS) {
        if (!lookup->spec.wants_index)
            result.reply = splice_listing(blob_share(search->head), search->path, &search->index,
                                          &search->place);
        finish_from_cache(lookup, result, now);
    } else if (needs_index(lookup)) {
        fail_without_index(lookup, STATUS_UNSUPPORTED,
                           "the backup's manifest lists that path in more than one place", now);
    } else {
        lookup->skips_cache = true;
        ask_directly(lookup, now);
    }
}

static void run_search(task_t *task)
{
    search_t *search = (search_t *)task;
    search->place = file_index_find(&search->index, search->path, SIZE_MAX);
}

static void finish_search(task_t *task, nanos_t now)
{
    search_t *search = (search_t *)task;
    if (!task->cancelled)
        conclude_search(search, now);
    blob_release(&search->index.blocks);
    blob_release(&search->head);
    free(search);
}

/* Takes `head`. */
static void start_search(lookup_t *lookup, const file_index_t *index, blob_t *head,
                         nanos_t asked_at, nanos_t now)
{
    fetch_cancel(&lookup->waiter);
    bytes_t path = lookup->spec.query.path;
    search_t *search = lookup->search = must(malloc(sizeof *search + path.size));
    *search = (search_t){{run_search, finish_search}, lookup, *index, head, asked_at};
    search->path = bytes_store(&(char *){(char *)(search + 1)}, path);
    blob_share(index->blocks);
    search->place = file_index_find(index, path, LOOP_STEPS_MAX);
    if (search->place.outcome == PATH_UNKNOWN)
        thread_submit(lookup->sources->context->thread, &search->task);
    else
        finish_search(&search->task, now);
}

static part_t find_part(const lookup_t *lookup)
{
    const query_t *query = &lookup->spec.query;
    const cached_log_t *log =
        query->kind == QUERY_LOG ? cache_get_log(lookup->sources->cache, query) : NULL;
    if (log)
        return (part_t){log, NULL, log->asked_at, log->timestamp};
    if (query->kind != QUERY_DIRECTORY)
        return (part_t){0};
    const cached_index_t *index = indexer_get(lookup->sources->indexer, query);
    if (index)
        return (part_t){NULL, index, index->asked_at, index->timestamp};
    const saved_index_t *saved =
        lookup->has_awaited_load ? NULL : index_loader_find(lookup->sources->loader, query);
    return saved ? (part_t){NULL, NULL, saved->asked_at, saved->file.timestamp, .is_saved = true}
                 : (part_t){0};
}

static bool exists(const part_t *part)
{
    return part->log || part->index || part->is_saved;
}

static bool still_has(const backup_t *backup, const query_t *query, const part_t *part)
{
    if (!backup || !backup->finished || backup->timestamp != part->timestamp)
        return false;
    if (!part->log)
        return backup->has_logs && backup->has_manifest;
    return bytes_are(query->log, "backup") ? backup->has_log : backup->has_stats;
}

static void forget_part(const lookup_t *lookup, part_t *part)
{
    if (part->log)
        cache_forget_log(lookup->sources->cache, &lookup->spec.query);
    else
        indexer_forget(lookup->sources->indexer, &lookup->spec.query);
    *part = (part_t){0};
}

/* Goes on from a recent `c:X`. */
static void splice_into(lookup_t *lookup, const cached_reply_t *client, part_t part, nanos_t now)
{
    const query_t *query = &lookup->spec.query;
    const backup_t *backup = offsets_find(client->offsets, query->backup);
    if (exists(&part) && !still_has(backup, query, &part)) {
        if (client->asked_at < part.asked_at) { /* it is the `c:X` that is out of date */
            ask(lookup, about_client(lookup), part.asked_at, now);
            return;
        }
        forget_part(lookup, &part);
    }
    if (part.is_saved) {
        await_load(lookup, now);
    } else if (!part.index && needs_index(lookup)) {
        await_index(lookup, backup, now);
    } else if (!backup || !(exists(&part) || query->kind == QUERY_BACKUP)) {
        ask_directly(lookup, now);
    } else {
        blob_t *head =
            offsets_head(client->offsets, blob_bytes(client->reply), backup, query->kind);
        if (part.index)
            start_search(lookup, &part.index->index, head, client->asked_at, now);
        else
            finish_from_cache(
                lookup,
                (lookup_result_t){STATUS_OK, "", client->asked_at,
                                  splice_fragment(head, part.log ? part.log->fragment : NULL)},
                now);
    }
}

/* Takes the next step, given what the cache holds now. `client` is a reply to `c:X`, or NULL. */
static void advance(lookup_t *lookup, const cached_reply_t *client, nanos_t now)
{
    const query_t *query = &lookup->spec.query;
    cache_t *cache = lookup->sources->cache;
    nanos_t not_before = lookup->spec.not_before;
    part_t part = find_part(lookup);

    /* An index goes first: with monitor_browse_cache on, burp's own listings are partly wrong. */
    if (!part.index && !part.is_saved && !needs_index(lookup)) {
        const cached_reply_t *whole = cache_get_reply(cache, query, not_before);
        if (whole) {
            finish_from_cache(
                lookup,
                (lookup_result_t){STATUS_OK, "", whole->asked_at, producer_of_blob(whole->reply)},
                now);
            return;
        }
        if (query->kind == QUERY_DIRECTORY)
            indexer_suggest(lookup->sources->indexer, query, now);
    }

    bool needs_client = exists(&part) || needs_index(lookup);
    query_t client_query = about_client(lookup);
    if (!client && (needs_client || query->kind == QUERY_BACKUP))
        client = cache_get_reply(cache, &client_query, not_before);
    if (client)
        splice_into(lookup, client, part, now);
    else
        ask(lookup, needs_client ? client_query : *query, not_before, now);
}

void lookup_start(lookup_t *lookup, const sources_t *sources, const lookup_spec_t *spec,
                  nanos_t now)
{
    *lookup = (lookup_t){sources, *spec};
    advance(lookup, NULL, now);
}
