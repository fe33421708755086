#include "worker/cache/indexer.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"
#include "worker/burp/backup_stats.h"
#include "worker/cache/file_reader.h"

#define RETRY_PAUSE SECONDS(60)

#define TOO_LARGE "is too large to index within max_index_files and memory"
#define TOO_SLOW "cannot be listed whole within browse_timeout"
#define TOO_ODD "has paths that an index cannot hold"

enum {
    BUILDS_MAX = 64,
    SLOW_PAUSE =
        10, /* after a time-out, burp is left in peace for this many times browse_timeout */
};

/* The settings for which a backup may be refused. */
typedef struct {
    int64_t max_files;
    int64_t max_size;
    nanos_t timeout;
} limits_t;

/* What is cached of a backup that has been browsed. */
typedef struct {
    cached_index_t cached; /* its blocks are NULL until it is indexed */
    uint64_t first_path;   /* the hash of the first directory that was listed */
    nanos_t retry_at;
    bool has_failed;
    status_t refusal; /* STATUS_OK, unless it can't be indexed within `limits` */
    const char *reason;
    nanos_t refused_until;
    limits_t limits;
} backup_entry_t;

typedef struct build {
    query_t backup; /* the client's name is stored behind the struct */
    bool suggested; /* so it goes ahead even if nobody waits for it */
    waitlist_t waitlist;
    TAILQ_ENTRY(build) in_line;
} build_t;

struct indexer {
    context_t *context;
    lru_t *lru;
    fetcher_t *fetcher;
    saved_indexes_t *saved;
    TAILQ_HEAD(, build) builds;
    size_t build_count;
    flow_t flow;

    /* For the first build, which is the one under way. */
    waiter_t *waiter;
    backup_stats_t stats;
    file_reader_t *reader;
    files_outcome_t outcome;
    file_index_t index;
    alarm_t settled;
    bool has_waited;
};

static limits_t limits_of(const indexer_t *indexer)
{
    const settings_t *settings = indexer->context->settings;
    return (limits_t){settings->worker.max_index_files, settings->worker.memory / 4 * 3,
                      settings->burp.browse_timeout};
}

static query_t backup_of(const query_t *query)
{
    return (query_t){.kind = QUERY_BACKUP, .client = query->client, .backup = query->backup};
}

static void free_entry(void *value)
{
    backup_entry_t *entry = value;
    blob_release(&entry->cached.index.blocks);
    free(entry);
}

static backup_entry_t *get(indexer_t *indexer, const query_t *query)
{
    query_t backup = backup_of(query);
    return lru_get(indexer->lru, LRU_BACKUP, &backup);
}

/* A refusal also ends when a reload changes any of the limits. */
static bool is_refused(const indexer_t *indexer, const backup_entry_t *entry, nanos_t now)
{
    limits_t limits = limits_of(indexer);
    return entry->refusal != STATUS_OK && now < entry->refused_until &&
           memcmp(&entry->limits, &limits, sizeof limits) == 0;
}

static void put(indexer_t *indexer, const query_t *query, backup_entry_t entry)
{
    query_t backup = backup_of(query);
    backup_entry_t *copy = NEW(backup_entry_t);
    *copy = entry;
    copy->limits = limits_of(indexer);
    const blob_t *blocks = entry.cached.index.blocks;
    size_t size = sizeof *copy + (blocks ? sizeof *blocks + blocks->size : 0);
    lru_put(indexer->lru, LRU_BACKUP, &backup, copy, size, free_entry, NEVER);
}

const cached_index_t *indexer_get(indexer_t *indexer, const query_t *query)
{
    const backup_entry_t *entry = get(indexer, query);
    if (!entry || !entry->cached.index.blocks)
        return NULL;
    saved_indexes_touch(indexer->saved, query);
    return &entry->cached;
}

void indexer_put(indexer_t *indexer, const query_t *query, const cached_index_t *cached)
{
    blob_share(cached->index.blocks);
    put(indexer, query, (backup_entry_t){*cached});
}

void indexer_forget(indexer_t *indexer, const query_t *query)
{
    query_t backup = backup_of(query);
    lru_forget(indexer->lru, LRU_BACKUP, &backup);
    saved_indexes_forget(indexer->saved, query);
}

static void drop_reader(indexer_t *indexer)
{
    file_reader_destroy(&indexer->reader);
    blob_release(&indexer->index.blocks);
    lru_reserve(indexer->lru, 0);
}

static void ask_for_stats(indexer_t *indexer, nanos_t now);

/* Ends the first build, and starts the next. */
static void finish(indexer_t *indexer, status_t status, const char *text, nanos_t now)
{
    build_t *build = TAILQ_FIRST(&indexer->builds);
    drop_reader(indexer);
    TAILQ_REMOVE(&indexer->builds, build, in_line);
    if (--indexer->build_count)
        ask_for_stats(indexer, now);
    waitlist_wake(&build->waitlist, status, text, now);
    free(build);
}

static void refuse(indexer_t *indexer, status_t status, const char *reason, nanos_t until,
                   nanos_t now)
{
    const query_t *backup = &TAILQ_FIRST(&indexer->builds)->backup;
    log_info("backup %" PRIu32 " of %.*s %s, so burp lists each of its directories", backup->backup,
             BYTES_ARGS(backup->client), reason);
    put(indexer, backup,
        (backup_entry_t){.cached.timestamp = indexer->stats.timestamp,
                         .refusal = status,
                         .reason = reason,
                         .refused_until = until});
    problem_t problem;
    problem_set(&problem, "the backup %s", reason);
    finish(indexer, status, problem.text, now);
}

/* For a failure that may pass. Browsing tries again only after a pause. */
static void fail(indexer_t *indexer, status_t status, const char *text, nanos_t now)
{
    backup_entry_t *entry = get(indexer, &TAILQ_FIRST(&indexer->builds)->backup);
    if (entry)
        entry->retry_at = now + RETRY_PAUSE;
    finish(indexer, status, text, now);
}

static void begin_files(void *arg)
{
    indexer_t *indexer = arg;
    drop_reader(indexer);
    limits_t limits = limits_of(indexer);
    indexer->reader = file_reader_new((size_t)limits.max_files, (size_t)limits.max_size);
    indexer->outcome = FILES_READ;
}

static void feed_files(void *arg, bytes_t part)
{
    indexer_t *indexer = arg;
    file_reader_feed(indexer->reader, part);
    lru_reserve(indexer->lru, file_reader_size(indexer->reader));
}

static bool finish_files(void *arg)
{
    indexer_t *indexer = arg;
    indexer->outcome = file_reader_finish(indexer->reader, &indexer->index);
    lru_reserve(indexer->lru, 0);
    return indexer->outcome != FILES_INVALID;
}

static void store_index(indexer_t *indexer, int64_t timestamp, nanos_t asked_at, nanos_t now)
{
    const query_t *backup = &TAILQ_FIRST(&indexer->builds)->backup;
    cached_index_t cached = {indexer->index, asked_at, timestamp,
                             file_reader_count(indexer->reader)};
    indexer_put(indexer, backup, &cached);
    saved_indexes_put(indexer->saved, backup, &cached);
    indexer->context->metrics.indexes_built++;
    finish(indexer, STATUS_OK, "", now);
    fetcher_reconsider(indexer->fetcher, LANE_HEAVY, now); /* it may answer browses that wait */
}

/* A second build that loses its children is treated like one that takes too long. */
static void on_files_failed(indexer_t *indexer, const fetch_result_t *result, nanos_t now)
{
    backup_entry_t *entry = get(indexer, &TAILQ_FIRST(&indexer->builds)->backup);
    bool lost = result->status == STATUS_BURP_ERROR && indexer->outcome != FILES_INVALID;
    if (result->status == STATUS_TIMEOUT || (lost && entry && entry->has_failed)) {
        refuse(indexer, STATUS_TOO_LARGE, TOO_SLOW, now + SLOW_PAUSE * limits_of(indexer).timeout,
               now);
        return;
    }
    if (entry)
        entry->has_failed |= lost;
    fail(indexer, result->status, result->text, now);
}

static void on_files(void *arg, const fetch_result_t *result, nanos_t now)
{
    indexer_t *indexer = arg;
    if (result->status != STATUS_OK) {
        on_files_failed(indexer, result, now);
        return;
    }
    offsets_t *offsets = file_reader_offsets(indexer->reader);
    bool settled = offsets && offsets_is_settled(offsets, QUERY_FILES, time(NULL));
    int64_t timestamp = offsets ? offsets->backups[0].timestamp : 0;
    bool finished = offsets && offsets->backups[0].finished;
    free(offsets);
    problem_t problem;
    if (!settled && !indexer->has_waited) {
        indexer->has_waited = true;
        drop_reader(indexer);
        timers_set(indexer->context->timers, &indexer->settled, now + SETTLING_TIME);
    } else if (!finished) {
        fail(indexer, STATUS_NOT_FOUND, "the backup has been deleted, or has not finished", now);
    } else if (!settled) {
        fail(indexer, STATUS_UNSUPPORTED, UNSETTLED_BACKUP, now);
    } else if (indexer->outcome == FILES_TOO_MANY) {
        refuse(indexer, STATUS_TOO_LARGE, TOO_LARGE, NEVER, now);
    } else if (indexer->outcome == FILES_ODD) {
        refuse(indexer, STATUS_UNSUPPORTED, TOO_ODD, NEVER, now);
    } else if (!backup_stats_check_count(&indexer->stats, timestamp,
                                         file_reader_count(indexer->reader), &problem)) {
        fail(indexer, STATUS_BURP_ERROR, problem.text, now);
    } else {
        store_index(indexer, timestamp, result->asked_at, now);
    }
}

/* burp is spared a build that everyone has stopped waiting for. */
static void reconsider(void *arg, nanos_t now)
{
    indexer_t *indexer = arg;
    const build_t *build = TAILQ_FIRST(&indexer->builds);
    if (!build->suggested && TAILQ_EMPTY(&build->waitlist)) {
        fetch_cancel(&indexer->waiter);
        finish(indexer, STATUS_CANCELLED, "", now);
    }
}

/* Even the stats go in the heavy lane, so that the same child goes straight on to `p:*`.
 *
 * A suggested build has had its turn, as the listing that it replaces. Any other takes turns with
 * the callers, or a line of builds would hold them all up. */
static void ask(indexer_t *indexer, query_kind_t kind, const fetch_handlers_t *handlers,
                nanos_t now)
{
    const build_t *build = TAILQ_FIRST(&indexer->builds);
    fetch_spec_t spec = {
        .query = build->backup,
        .not_before = now,
        .flow = &indexer->flow,
        .priority = build->suggested ? PRIORITY_WORKER : PRIORITY_INTERACTIVE,
        .purpose = FOR_INDEX,
        .lane = LANE_HEAVY,
        .handlers = handlers,
        .arg = indexer,
    };
    spec.query.kind = kind;
    spec.query.log = bytes_of("backup_stats");
    fetch(indexer->fetcher, &spec, &indexer->waiter, now);
}

static void ask_for_files(void *indexer, nanos_t now)
{
    static const sink_t sink = {begin_files, feed_files, finish_files};
    static const fetch_handlers_t handlers = {on_files, reconsider, &sink};
    ask(indexer, QUERY_FILES, &handlers, now);
}

static void on_stats(void *arg, const fetch_result_t *result, nanos_t now)
{
    indexer_t *indexer = arg;
    if (result->status != STATUS_OK) {
        fail(indexer, result->status, result->text, now);
        return;
    }
    indexer->stats = backup_stats_read(blob_bytes(result->reply), NULL);
    if (indexer->stats.scanned > limits_of(indexer).max_files)
        refuse(indexer, STATUS_TOO_LARGE, TOO_LARGE, NEVER, now);
    else
        ask_for_files(indexer, now);
}

static void ask_for_stats(indexer_t *indexer, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_stats, reconsider};
    indexer->has_waited = false;
    ask(indexer, QUERY_LOG, &handlers, now);
}

/* The backup's build, which is added if there is none. NULL if too many are waiting. */
static build_t *find_or_add(indexer_t *indexer, const query_t *query, nanos_t now)
{
    build_t *build;
    TAILQ_FOREACH(build, &indexer->builds, in_line)
        if (build->backup.backup == query->backup &&
            bytes_equal(build->backup.client, query->client))
            return build;
    if (indexer->build_count == BUILDS_MAX)
        return NULL;
    build = must(calloc(1, sizeof *build + query->client.size));
    build->backup = backup_of(query);
    build->backup.client.data = memcpy(build + 1, query->client.data, query->client.size);
    TAILQ_INIT(&build->waitlist);
    TAILQ_INSERT_TAIL(&indexer->builds, build, in_line);
    if (indexer->build_count++ == 0)
        ask_for_stats(indexer, now);
    return build;
}

bool indexer_may_hold(const indexer_t *indexer, size_t entries, size_t size)
{
    limits_t limits = limits_of(indexer);
    return MAX(entries, 1) <= (size_t)limits.max_files && size <= (size_t)limits.max_size;
}

static bool is_enabled(const indexer_t *indexer)
{
    return indexer_may_hold(indexer, 1, 1);
}

void indexer_suggest(indexer_t *indexer, const query_t *query, nanos_t now)
{
    const backup_entry_t *entry = get(indexer, query);
    if (!entry || entry->cached.index.blocks || is_refused(indexer, entry, now) ||
        entry->first_path == table_hash(query->path) || now < entry->retry_at ||
        !is_enabled(indexer))
        return;
    build_t *build = find_or_add(indexer, query, now);
    if (build)
        build->suggested = true;
}

void indexer_note_listing(indexer_t *indexer, const query_t *query, bytes_t reply, nanos_t now)
{
    offsets_t *offsets = offsets_of_listing(reply);
    if (offsets && offsets_is_settled(offsets, QUERY_DIRECTORY, time(NULL))) {
        int64_t timestamp = offsets->backups[0].timestamp;
        const backup_entry_t *entry = get(indexer, query);
        if (entry && entry->cached.timestamp == timestamp)
            indexer_suggest(indexer, query, now);
        else
            put(indexer, query,
                (backup_entry_t){.cached.timestamp = timestamp,
                                 .first_path = table_hash(query->path)});
    }
    free(offsets);
}

status_t indexer_await(indexer_t *indexer, const query_t *query, int64_t timestamp,
                       wakeup_t *wakeup, nanos_t now, problem_t *problem)
{
    const backup_entry_t *entry = get(indexer, query);
    if (entry && entry->cached.timestamp == timestamp && is_refused(indexer, entry, now)) {
        problem_set(problem, "the backup %s", entry->reason);
        return entry->refusal;
    }
    if (!is_enabled(indexer)) {
        problem_set(problem, "the backup cannot be indexed, as max_index_files or memory is 0");
        return STATUS_TOO_LARGE;
    }
    build_t *build = find_or_add(indexer, query, now);
    if (!build) {
        problem_set(problem, "%d other backups wait to be indexed", BUILDS_MAX);
        return STATUS_BUSY;
    }
    waitlist_join(&build->waitlist, wakeup);
    return STATUS_OK;
}

indexer_t *indexer_new(context_t *context, lru_t *lru, fetcher_t *fetcher, saved_indexes_t *saved)
{
    indexer_t *indexer = NEW(indexer_t);
    *indexer = (indexer_t){context, lru, fetcher, saved, .settled = {ask_for_files, indexer}};
    TAILQ_INIT(&indexer->builds);
    return indexer;
}

void indexer_destroy(indexer_t **indexer)
{
    if (!*indexer)
        return;
    fetch_cancel(&(*indexer)->waiter);
    timers_cancel((*indexer)->context->timers, &(*indexer)->settled);
    drop_reader(*indexer);
    TAILQ_FOREACH_SAFE(build, &(*indexer)->builds, in_line)
        free(build);
    free(*indexer);
    *indexer = NULL;
}
