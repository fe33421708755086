#include "worker/catalog/update.h"

#include "worker/burp/backup_stats.h"
#include "worker/cache/entry_reader.h"

/* burp can't be made to pause, so this many batches may wait for a slow disk. */
enum { BATCHES_MAX = 32 };

struct update {
    update_spec_t spec;
    draft_t draft; /* the loop reads what may change in it only while the thread has no step */
    size_t steps;

    flow_t flow;
    waiter_t *waiter;
    alarm_t settled;
    backup_stats_t stats;
    entry_reader_t *reader;
    blob_t *batch;
    bool has_overrun;
    nanos_t asked_at, cost;
    problem_t failure; /* why the backup can't be added, or "" */
};

typedef struct {
    task_t task;
    update_t *update;
    enum step_kind { STEP_CHECK, STEP_BEGIN, STEP_ADD, STEP_COMMIT, STEP_ABANDON } kind;
    blob_t *batch;
} step_t;

static void run_step(task_t *task)
{
    step_t *step = (step_t *)task;
    draft_t *draft = &step->update->draft;
    if (step->kind == STEP_CHECK)
        draft_check_room(draft, step->update->stats.saved);
    else if (step->kind == STEP_BEGIN)
        draft_begin(draft);
    else if (step->kind == STEP_ADD)
        draft_add(draft, blob_bytes(step->batch));
    else if (step->kind == STEP_COMMIT)
        draft_commit(draft);
    if (step->kind >= STEP_COMMIT)
        spool_destroy(&draft->spool);
}

static void on_checked(update_t *update, nanos_t now);

static void finish_step(task_t *task, nanos_t now)
{
    step_t step = *(step_t *)task;
    free(task);
    blob_release(&step.batch);
    update_t *update = step.update;
    update->steps--;
    if (update->draft.cancelled)
        return;
    if (step.kind == STEP_ABANDON && update->draft.outcome == DRAFT_OK) {
        update->draft.outcome = DRAFT_BAD_BACKUP;
        update->draft.problem = update->failure;
    }
    if (step.kind == STEP_CHECK)
        on_checked(update, now);
    else if (step.kind >= STEP_COMMIT)
        update->spec.done(update->spec.arg, &update->draft, update->cost, now);
}

static void submit(update_t *update, enum step_kind kind)
{
    step_t *step = NEW(step_t);
    *step = (step_t){{run_step, finish_step}, update, kind};
    if (kind == STEP_ADD) {
        step->batch = update->batch;
        update->batch = blob_new();
    }
    update->steps++;
    thread_submit(update->spec.thread, &step->task);
}

static void abandon(update_t *update, const char *reason)
{
    problem_set(&update->failure, "%s", reason);
    submit(update, STEP_ABANDON);
}

static void on_entry(void *arg, const record_t *entry)
{
    update_t *update = arg;
    update->has_overrun |= update->steps > BATCHES_MAX;
    if (update->has_overrun)
        return;
    batch_add(update->batch, entry);
    if (update->batch->size >= BATCH_SIZE)
        submit(update, STEP_ADD);
}

static void begin_entries(void *arg)
{
    update_t *update = arg;
    entry_reader_destroy(&update->reader);
    update->reader = entry_reader_new(on_entry, update);
    update->batch->size = 0;
    update->has_overrun = false;
    update->asked_at = clock_now();
    submit(update, STEP_BEGIN);
}

static void feed_entries(void *update, bytes_t part)
{
    entry_reader_feed(((update_t *)update)->reader, part);
}

static bool finish_entries(void *update)
{
    return entry_reader_finish(((update_t *)update)->reader) != ENTRIES_INVALID;
}

static bool check_entries(const update_t *update, problem_t *problem)
{
    if (!entry_reader_check(update->reader, update->draft.added.timestamp, &update->stats, problem))
        return false;
    offsets_t *offsets = entry_reader_offsets(update->reader);
    bool is_settled = offsets_is_settled(offsets, QUERY_FILES, time(NULL));
    free(offsets);
    if (!is_settled)
        return FAIL(problem, UNSETTLED_BACKUP);
    return !update->has_overrun ||
           FAIL(problem, "the disk of data_dir could not keep up with burp");
}

static void on_entries(void *arg, const fetch_result_t *result, nanos_t now)
{
    update_t *update = arg;
    if (update->reader && result->status != STATUS_UNAVAILABLE)
        update->cost = now - update->asked_at;
    problem_t problem;
    if (result->status == STATUS_TIMEOUT) {
        abandon(update, "burp could not list its files within browse_timeout");
    } else if (result->status != STATUS_OK) {
        abandon(update, result->text);
    } else if (!check_entries(update, &problem)) {
        abandon(update, problem.text);
    } else {
        submit(update, STEP_ADD);
        submit(update, STEP_COMMIT);
    }
}

static void ask(update_t *update, query_kind_t kind, const fetch_handlers_t *handlers, nanos_t now)
{
    fetch_spec_t spec = {
        .query = {kind, bytes_of(update->draft.burp_client), update->draft.added.number,
                  .log = bytes_of("backup_stats")},
        .not_before = now,
        .flow = &update->flow,
        .priority = update->spec.priority,
        .purpose = FOR_INDEX,
        .handlers = handlers,
        .arg = update,
    };
    fetch(update->spec.fetcher, &spec, &update->waiter, now);
}

static void ask_for_entries(void *update, nanos_t now)
{
    static const sink_t sink = {begin_entries, feed_entries, finish_entries};
    static const fetch_handlers_t handlers = {on_entries, .sink = &sink};
    ask(update, QUERY_FILES, &handlers, now);
}

static void on_checked(update_t *update, nanos_t now)
{
    int64_t age = time(NULL) - update->draft.added.timestamp;
    if (update->draft.outcome != DRAFT_OK)
        submit(update, STEP_ABANDON);
    else if (age <= SETTLING_TIME / SECONDS(1))
        timers_set(update->spec.timers, &update->settled, now + SETTLING_TIME);
    else
        ask_for_entries(update, now);
}

static void on_stats(void *arg, const fetch_result_t *result, nanos_t now)
{
    update_t *update = arg;
    if (result->status != STATUS_OK) {
        abandon(update, result->text);
        return;
    }
    update->stats = backup_stats_read(blob_bytes(result->reply), NULL);
    submit(update, STEP_CHECK);
}

update_t *update_start(const update_spec_t *spec, const draft_t *draft, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_stats};
    update_t *update = NEW(update_t);
    *update = (update_t){*spec, *draft, .settled = {ask_for_entries, update}, .batch = blob_new()};
    if (draft->added.number)
        ask(update, QUERY_LOG, &handlers, now);
    else
        submit(update, STEP_COMMIT);
    return update;
}

void update_cancel(update_t *update)
{
    fetch_cancel(&update->waiter);
    timers_cancel(update->spec.timers, &update->settled);
    update->draft.cancelled = true;
}

void update_destroy(update_t **update)
{
    if (!*update)
        return;
    draft_clear(&(*update)->draft);
    entry_reader_destroy(&(*update)->reader);
    blob_release(&(*update)->batch);
    free(*update);
    *update = NULL;
}
