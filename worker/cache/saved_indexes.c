#include "worker/cache/saved_indexes.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"
#include "worker/cache/index_file.h"

#define OPEN_PERIOD SECONDS(5)

/* In seconds. */
enum {
    UNUSED_MAX = 30 * 24 * 3600,
    TOUCH_PERIOD = 60, /* a file's mtime may lag behind its last use by this much */
};

typedef struct entry {
    saved_index_t index;
    bytes_t key;
    TAILQ_ENTRY(entry) by_use;
} entry_t;

/* The list runs ahead of the disk: it shows the files as they will be once all jobs are done. */
struct saved_indexes {
    context_t *context;
    thread_t *thread;
    index_store_t *store; /* the thread's */
    bool is_open;
    nanos_t opens_at;
    problem_t why_closed;
    bool has_warned; /* since a file was last written */

    zhashx_t *by_key;
    TAILQ_HEAD(, entry) by_use; /* oldest first */
    size_t unwritten;           /* the bytes of the indexes that wait to be written */
};

/* One call of the store. Each kind uses the members that it needs. */
typedef struct {
    task_t task;
    saved_indexes_t *saved;
    saved_index_t index;
    file_index_t contents;
    index_stat_t *files;
    size_t count;
    saved_read_fn *done;
    void *arg;
    char *burp_conf;
    bool ok;
    problem_t problem;
} job_t;

static void submit_to(thread_t *thread, saved_indexes_t *saved, job_t wanted)
{
    job_t *job = NEW(job_t);
    *job = wanted;
    job->saved = saved;
    job->burp_conf = must_copy(bytes_of(saved->context->settings->burp.bconfcli));
    thread_submit(thread, &job->task);
}

static void submit(saved_indexes_t *saved, job_t wanted)
{
    submit_to(saved->thread, saved, wanted);
}

static void free_job(task_t *task, nanos_t now)
{
    job_t *job = (job_t *)task;
    blob_release(&job->contents.blocks);
    free(job->files);
    free(job->burp_conf);
    free(job);
}

static void warn_once(saved_indexes_t *saved, const problem_t *problem)
{
    if (!saved->has_warned)
        log_warning("saved indexes: %s. Browsing may be slower after a restart", problem->text);
    saved->has_warned = true;
}

static entry_t *find(const saved_indexes_t *saved, index_key_t key)
{
    bytes_t text = bytes_of(key.text);
    return zhashx_lookup(saved->by_key, &text);
}

/* The entry that a job was started for, or NULL if that has been deleted or replaced since. */
static entry_t *entry_of(const job_t *job)
{
    entry_t *entry = job->task.cancelled ? NULL : find(job->saved, job->index.file.key);
    return entry && entry->index.asked_at == job->index.asked_at ? entry : NULL;
}

static void run_delete(task_t *task)
{
    job_t *job = (job_t *)task;
    job->ok = index_store_delete(job->saved->store, &job->index.file, &job->problem);
}

static void finish_delete(task_t *task, nanos_t now)
{
    job_t *job = (job_t *)task;
    if (!task->cancelled && !job->ok)
        warn_once(job->saved, &job->problem);
    free_job(task, now);
}

/* Does nothing to NULL. */
static void drop(saved_indexes_t *saved, entry_t *entry)
{
    if (!entry)
        return;
    submit(saved, (job_t){{run_delete, finish_delete}, .index = entry->index});
    saved->context->metrics.catalog_bytes -= entry->index.file.size;
    zhashx_delete(saved->by_key, &entry->key);
    TAILQ_REMOVE(&saved->by_use, entry, by_use);
    free(entry);
}

static void add(saved_indexes_t *saved, saved_index_t index)
{
    drop(saved, find(saved, index.file.key));
    entry_t *entry = NEW(entry_t);
    entry->index = index;
    entry->key = bytes_of(entry->index.file.key.text);
    zhashx_insert(saved->by_key, &entry->key, entry);
    TAILQ_INSERT_TAIL(&saved->by_use, entry, by_use);
    saved->context->metrics.catalog_bytes += index.file.size;
}

static uint64_t budget_of(const saved_indexes_t *saved)
{
    return (uint64_t)settings_max_saved_indexes(saved->context->settings);
}

static void trim(saved_indexes_t *saved)
{
    time_t oldest = time(NULL) - UNUSED_MAX;
    TAILQ_FOREACH_SAFE(entry, &saved->by_use, by_use) {
        if (saved->context->metrics.catalog_bytes <= budget_of(saved) &&
            entry->index.file.used_at.tv_sec > oldest)
            break;
        drop(saved, entry);
    }
}

static void run_open(task_t *task)
{
    job_t *job = (job_t *)task;
    job->ok = index_store_open(job->saved->store, job->burp_conf, &job->files, &job->count,
                               &job->problem);
}

/* A failure is logged only once there is an index to save: the inventory reports on data_dir. */
static void finish_open(task_t *task, nanos_t now)
{
    job_t *job = (job_t *)task;
    saved_indexes_t *saved = job->saved;
    saved->is_open = job->ok && !task->cancelled;
    if (saved->is_open) {
        for (size_t i = 0; i < job->count; i++)
            add(saved, (saved_index_t){job->files[i], LONG_AGO});
        trim(saved);
    } else {
        saved->why_closed = job->problem;
        saved->opens_at = now + OPEN_PERIOD;
    }
    free_job(task, now);
}

/* Opening is brief, and precedes all other jobs. It borrows data_dir's thread, so that a worker
 * with no index is spared a thread, for which glibc reserves 64 MB of address space. */
void saved_indexes_tick(saved_indexes_t *saved, nanos_t now)
{
    if (now >= saved->opens_at) {
        saved->opens_at = NEVER;
        submit_to(saved->context->disk, saved, (job_t){{run_open, finish_open}});
    }
    trim(saved);
}

static void run_write(task_t *task)
{
    job_t *job = (job_t *)task;
    job->ok = index_store_write(job->saved->store, job->burp_conf, &job->index.file, &job->contents,
                                job->index.entries, &job->problem);
}

static void finish_write(task_t *task, nanos_t now)
{
    job_t *job = (job_t *)task;
    job->saved->unwritten -= job->index.file.size;
    if (job->ok) {
        job->saved->has_warned = false;
    } else if (!task->cancelled) {
        warn_once(job->saved, &job->problem);
        drop(job->saved, entry_of(job));
    }
    free_job(task, now);
}

void saved_indexes_put(saved_indexes_t *saved, const query_t *query, const cached_index_t *cached)
{
    size_t size = index_file_size(&cached->index);
    /* Indexes must not pile up in memory behind a slow disk. */
    if (size > budget_of(saved) ||
        saved->unwritten + size > (size_t)saved->context->settings->worker.memory)
        return;
    if (!saved->is_open) {
        warn_once(saved, &saved->why_closed);
        return;
    }
    saved_index_t index = {{index_key_of(query), cached->timestamp, size, {time(NULL)}},
                           cached->asked_at,
                           cached->entries};
    add(saved, index);
    trim(saved);
    saved->unwritten += size;
    blob_share(cached->index.blocks);
    submit(saved, (job_t){{run_write, finish_write}, .index = index, .contents = cached->index});
}

static void run_read(task_t *task)
{
    job_t *job = (job_t *)task;
    job->ok = index_store_read(job->saved->store, job->burp_conf, &job->index.file, &job->contents,
                               &job->index.entries, &job->problem);
}

static void finish_read(task_t *task, nanos_t now)
{
    job_t *job = (job_t *)task;
    entry_t *entry = entry_of(job);
    cached_index_t cached = {job->contents, job->index.asked_at, job->index.file.timestamp,
                             job->index.entries};
    if (entry && job->ok) {
        entry->index.entries = cached.entries;
    } else if (entry) {
        log_warning("saved indexes: %s. That index is deleted, and burp is asked instead",
                    job->problem.text);
        drop(job->saved, entry);
    }
    if (!task->cancelled)
        job->done(job->arg, entry && job->ok ? &cached : NULL, now);
    free_job(task, now);
}

void saved_indexes_read(saved_indexes_t *saved, const saved_index_t *index, saved_read_fn *done,
                        void *arg)
{
    submit(saved, (job_t){{run_read, finish_read}, .index = *index, .done = done, .arg = arg});
}

static void run_touch(task_t *task)
{
    job_t *job = (job_t *)task;
    index_store_touch(job->saved->store, &job->index.file);
}

void saved_indexes_touch(saved_indexes_t *saved, const query_t *query)
{
    entry_t *entry = find(saved, index_key_of(query));
    if (!entry)
        return;
    TAILQ_REMOVE(&saved->by_use, entry, by_use);
    TAILQ_INSERT_TAIL(&saved->by_use, entry, by_use);
    time_t wall_clock = time(NULL);
    if (llabs(wall_clock - entry->index.file.used_at.tv_sec) >= TOUCH_PERIOD) {
        entry->index.file.used_at.tv_sec = wall_clock;
        submit(saved, (job_t){{run_touch, free_job}, .index = entry->index});
    }
}

const saved_index_t *saved_indexes_find(saved_indexes_t *saved, const query_t *query)
{
    const entry_t *entry = find(saved, index_key_of(query));
    return entry ? &entry->index : NULL;
}

void saved_indexes_forget(saved_indexes_t *saved, const query_t *query)
{
    drop(saved, find(saved, index_key_of(query)));
}

saved_indexes_t *saved_indexes_new(context_t *context, nanos_t now)
{
    saved_indexes_t *saved = NEW(saved_indexes_t);
    *saved =
        (saved_indexes_t){context, thread_new(context->loop), index_store_new(context->settings),
                          .opens_at = now, .by_key = table_by_bytes()};
    problem_set(&saved->why_closed, "their directory is still being read");
    TAILQ_INIT(&saved->by_use);
    saved_indexes_tick(saved, now);
    return saved;
}

void saved_indexes_destroy(saved_indexes_t **saved)
{
    if (!*saved)
        return;
    thread_destroy(&(*saved)->thread);
    index_store_destroy(&(*saved)->store);
    zhashx_destroy(&(*saved)->by_key);
    TAILQ_FOREACH_SAFE(entry, &(*saved)->by_use, by_use)
        free(entry);
    free(*saved);
    *saved = NULL;
}
