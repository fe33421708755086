#include "worker/cache/indexer.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"

#define RETRY_PAUSE SECONDS(60)

enum { WISHES_MAX = 64, ATTEMPTS_MAX = 3, STATS_MAX = 1 << 20 };

/* What is remembered of a backup that has been browsed. */
typedef struct {
    int64_t timestamp;
    uint64_t first_path; /* its hash */
    nanos_t retry_at;    /* NEVER if it can't be indexed within `limits` */
    int64_t limits;
    bool has_failed;
    file_index_t *index; /* or NULL */
} browsed_t;

typedef struct wish {
    query_t backup; /* the client's name is stored behind the struct */
    bool counted;
    int attempts;
    TAILQ_ENTRY(wish) in_line;
} wish_t;

struct indexer {
    const settings_t *settings;
    lru_t *memory;
    TAILQ_HEAD(, wish) wishes;
    size_t wish_count;
    bool working;          /* on the first wish */
    file_reader_t *reader; /* while that attempt is its `p:*` */
    uint64_t built;
};

indexer_t *indexer_new(const settings_t *settings, lru_t *memory)
{
    indexer_t *indexer = NEW(indexer_t);
    indexer->settings = settings;
    indexer->memory = memory;
    TAILQ_INIT(&indexer->wishes);
    return indexer;
}

void indexer_destroy(indexer_t **indexer)
{
    if (!*indexer)
        return;
    TAILQ_FOREACH_SAFE(wish, &(*indexer)->wishes, in_line)
        free(wish);
    file_reader_destroy(&(*indexer)->reader);
    free(*indexer);
    *indexer = NULL;
}

static query_t backup_of(const query_t *query)
{
    return (query_t){.kind = QUERY_BACKUP, .client = query->client, .backup = query->backup};
}

static void free_browsed(void *value)
{
    browsed_t *browsed = value;
    file_index_destroy(&browsed->index);
    free(browsed);
}

static browsed_t *get(indexer_t *indexer, const query_t *query)
{
    query_t backup = backup_of(query);
    return lru_get(indexer->memory, SHELF_BROWSED, &backup);
}

static void put(indexer_t *indexer, const query_t *query, browsed_t browsed)
{
    query_t backup = backup_of(query);
    browsed_t *copy = NEW(browsed_t);
    *copy = browsed;
    size_t size = sizeof *copy + (browsed.index ? file_index_size(browsed.index) : 0);
    lru_put(indexer->memory, SHELF_BROWSED, &backup, copy, size, free_browsed, NEVER);
}

void indexer_forget(indexer_t *indexer, const query_t *query)
{
    query_t backup = backup_of(query);
    lru_forget(indexer->memory, SHELF_BROWSED, &backup);
}

const file_index_t *indexer_find(indexer_t *indexer, const query_t *query, int64_t *timestamp)
{
    const browsed_t *browsed = get(indexer, query);
    *timestamp = browsed ? browsed->timestamp : 0;
    return browsed ? browsed->index : NULL;
}

void indexer_note(indexer_t *indexer, const query_t *query, int64_t timestamp, nanos_t now)
{
    const browsed_t *browsed = get(indexer, query);
    if (browsed && browsed->timestamp == timestamp)
        indexer_want(indexer, query, false, now);
    else
        put(indexer, query,
            (browsed_t){.timestamp = timestamp, .first_path = table_hash(query->path)});
}

/* It may take three quarters of the budget. */
static size_t largest_index(const indexer_t *indexer)
{
    return (size_t)indexer->settings->worker.memory / 4 * 3;
}

/* It changes when a reload changes any setting for which a backup may have been refused. */
static int64_t limits(const indexer_t *indexer)
{
    const settings_t *settings = indexer->settings;
    return settings->worker.max_index_files + settings->worker.memory +
           settings->burp.browse_timeout;
}

status_t indexer_want(indexer_t *indexer, const query_t *query, bool insist, nanos_t now)
{
    wish_t *wish;
    TAILQ_FOREACH(wish, &indexer->wishes, in_line)
        if (wish->backup.backup == query->backup && bytes_equal(wish->backup.client, query->client))
            return STATUS_OK;

    browsed_t *browsed = get(indexer, query);
    if (browsed && browsed->index)
        return STATUS_TOO_LARGE;
    if (browsed && browsed->retry_at == NEVER && browsed->limits != limits(indexer))
        browsed->retry_at = now;
    bool due =
        browsed && browsed->first_path != table_hash(query->path) && now >= browsed->retry_at;
    bool pointless = !largest_index(indexer) || !indexer->settings->worker.max_index_files ||
                     (browsed && browsed->retry_at == NEVER);
    if (pointless || !(due || insist))
        return STATUS_BAD_QUERY;
    if (indexer->wish_count == WISHES_MAX)
        return STATUS_BUSY;

    wish = must(calloc(1, sizeof *wish + query->client.size));
    wish->backup = backup_of(query);
    wish->backup.client.data = memcpy(wish + 1, query->client.data, query->client.size);
    TAILQ_INSERT_TAIL(&indexer->wishes, wish, in_line);
    indexer->wish_count++;
    return STATUS_OK;
}

attempt_t *indexer_start_attempt(indexer_t *indexer, query_t *query, nanos_t now)
{
    const wish_t *wish = TAILQ_FIRST(&indexer->wishes);
    if (!wish || indexer->working)
        return NULL;
    indexer->working = true;
    *query = wish->backup;
    query->kind = wish->counted ? QUERY_FILES : QUERY_LOG;
    query->log = bytes_of("backup_stats");
    attempt_t *attempt = attempt_new(NULL, LANE_HEAVY, indexer->settings->burp.browse_timeout, now);
    attempt->for_index = true;
    if (wish->counted)
        indexer->reader = file_reader_new((size_t)indexer->settings->worker.max_index_files,
                                          largest_index(indexer));
    return attempt;
}

void indexer_feed(indexer_t *indexer, attempt_t *attempt, bytes_t part)
{
    if (indexer->reader) {
        file_reader_feed(indexer->reader, part);
        lru_set_aside(indexer->memory, file_reader_size(indexer->reader));
    } else if (attempt->reply &&
               (attempt->reply->size > STATS_MAX || !attempt_feed(attempt, part))) {
        attempt_discard(attempt);
    }
}

/* The stats are JSON text, cut into lines. 0 if they don't say. */
static int64_t count_entries(const json_t *backup)
{
    blob_t *text = blob_of(bytes_of(""));
    bool whole = true;
    JSON_FOREACH(line, json_get(json_get(backup, "logs"), "backup_stats"))
        whole = whole && blob_append(text, line->value);
    json_t *stats = json_parse(blob_bytes(text));
    int64_t count = 0;
    JSON_FOREACH(counter, json_get(stats, "counters"))
        if (strcmp(json_text(counter, "name"), "grand_total") == 0)
            count = json_integer(counter, "scanned");
    json_destroy(&stats);
    blob_release(&text);
    return count;
}

static status_t refuse(indexer_t *indexer, const wish_t *wish, int64_t timestamp,
                       const char *reason, problem_t *problem)
{
    log_info("backup %" PRIu32 " of %.*s %s, so burp lists each of its directories",
             wish->backup.backup, BYTES_ARGS(wish->backup.client), reason);
    put(indexer, &wish->backup,
        (browsed_t){.timestamp = timestamp, .retry_at = NEVER, .limits = limits(indexer)});
    problem_set(problem, "the backup %s", reason);
    return STATUS_BAD_QUERY;
}

#define TOO_LARGE "is too large to index within max_index_files and memory"

static status_t end_count(indexer_t *indexer, wish_t *wish, attempt_t *attempt, problem_t *problem)
{
    status_t status = attempt->reply ? attempt_conclude(attempt, problem) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    json_t *json = attempt->reply ? json_parse(blob_bytes(attempt->reply)) : NULL;
    const json_t *backup = json_first(json_get(json_first(json_get(json, "clients")), "backups"));
    if (count_entries(backup) > indexer->settings->worker.max_index_files)
        status = refuse(indexer, wish, json_integer(backup, "timestamp"), TOO_LARGE, problem);
    json_destroy(&json);
    return status;
}

static status_t end_build(indexer_t *indexer, const wish_t *wish, attempt_t *attempt,
                          time_t wall_clock, problem_t *problem)
{
    file_index_t *index;
    files_outcome_t outcome = file_reader_finish(indexer->reader, &index);
    offsets_t *offsets = file_reader_offsets(indexer->reader);
    bool settled = offsets && offsets_is_settled(offsets, QUERY_FILES, wall_clock);
    int64_t timestamp = offsets ? offsets->backups[0].timestamp : 0;
    free(offsets);
    if (outcome == FILES_READ && settled) {
        indexer->built++;
        /* A `c:X` from before the backup had finished would disown the index. */
        lru_forget(indexer->memory, SHELF_REPLIES,
                   &(query_t){.kind = QUERY_CLIENT, .client = wish->backup.client});
        put(indexer, &wish->backup, (browsed_t){.timestamp = timestamp, .index = index});
        return STATUS_OK;
    }
    file_index_destroy(&index);
    attempt->invalid = outcome == FILES_INVALID;
    if (attempt->invalid || !settled) {
        problem_set(problem, attempt->invalid
                                 ? "burp's list of the backup's files is not valid JSON"
                                 : "the backup has not finished");
        return attempt->invalid ? STATUS_BURP_ERROR : STATUS_BAD_QUERY;
    }
    return refuse(indexer, wish, timestamp,
                  outcome == FILES_TOO_MANY ? TOO_LARGE : "has paths that an index cannot hold",
                  problem);
}

index_outcome_t indexer_end_attempt(indexer_t *indexer, attempt_t *attempt, bool whole,
                                    time_t wall_clock, nanos_t now)
{
    wish_t *wish = TAILQ_FIRST(&indexer->wishes);
    index_outcome_t outcome = {.status = STATUS_BURP_ERROR,
                               .problem = {"burp did not finish listing the backup's files"}};
    lru_set_aside(indexer->memory, 0);
    if (whole && wish->counted)
        outcome.status = end_build(indexer, wish, attempt, wall_clock, &outcome.problem);
    else if (whole)
        outcome.status = end_count(indexer, wish, attempt, &outcome.problem);
    file_reader_destroy(&indexer->reader);
    indexer->working = false;

    bool goes_on = whole ? outcome.status == STATUS_OK && !wish->counted
                         : ++wish->attempts < ATTEMPTS_MAX && now < attempt->overdue_at;
    wish->counted |= whole;
    if (goes_on)
        return outcome;
    browsed_t *browsed = get(indexer, &wish->backup);
    problem_t ignored;
    if (browsed && !whole && (browsed->has_failed || now >= attempt->overdue_at)) {
        refuse(indexer, wish, browsed->timestamp, "cannot be listed whole within browse_timeout",
               &ignored);
    } else if (browsed && outcome.status != STATUS_OK) {
        browsed->has_failed |= !whole;
        browsed->retry_at = MAX(browsed->retry_at, now + RETRY_PAUSE);
    }
    outcome.backup = backup_hash(&wish->backup);
    TAILQ_REMOVE(&indexer->wishes, wish, in_line);
    indexer->wish_count--;
    free(wish);
    return outcome;
}

uint64_t indexer_built(const indexer_t *indexer)
{
    return indexer->built;
}
