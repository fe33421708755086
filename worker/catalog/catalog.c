#include "worker/catalog/catalog.h"

#include <inttypes.h>

#include "base/runtime/log.h"
#include "worker/catalog/planner.h"
#include "worker/catalog/update.h"

enum { QUESTIONS_MAX = 128 };

#define REOPEN_PAUSE SECONDS(5)
#define PLAN_PERIOD MILLISECONDS(250)
#define DEMAND_GRACE SECONDS(1) /* for a question's next demand, before background work begins */

typedef struct {
    task_t task;
    catalog_t *catalog;
    holdings_t *found;
    bool ok;
    problem_t problem;
} opening_t;

struct catalog {
    context_t *context;
    fetcher_t *fetcher;
    thread_t *writer, *reader;
    catalog_dir_t *dir;
    planner_t planner; /* its holdings are NULL until the catalog is open */
    int64_t max_size;  /* as it was last seen */

    opening_t *opening;
    nanos_t reopen_at;
    waitlist_t await_open;

    size_t questions;
    waitlist_t demands;
    update_t *update;
    bool is_demanded; /* that update */
    nanos_t plan_at;  /* when to look for background work */
};

static void on_found(void *arg, const catalog_file_t *file)
{
    holdings_t *found = arg;
    holding_t *holding = holdings_add(found, file->summary.burp_client);
    holdings_set(found, holding, &file->summary.backups, file->size);
}

static void run_opening(task_t *task)
{
    opening_t *opening = (opening_t *)task;
    opening->ok =
        catalog_dir_open(opening->catalog->dir, on_found, opening->found, &opening->problem);
}

static void finish_opening(task_t *task, nanos_t now)
{
    opening_t opening = *(opening_t *)task;
    catalog_t *catalog = opening.catalog;
    free(catalog->opening);
    catalog->opening = NULL;
    catalog->reopen_at = now + REOPEN_PAUSE;
    if (opening.ok)
        catalog->planner.holdings = opening.found;
    else
        holdings_destroy(&opening.found);
    problem_set(&opening.problem, "the catalog cannot be used: %s", opening.problem.text);
    waitlist_wake(&catalog->await_open, opening.ok ? STATUS_OK : STATUS_UNAVAILABLE,
                  opening.problem.text, now);
}

static void start_opening(catalog_t *catalog)
{
    if (catalog->opening)
        return;
    catalog->opening = NEW(opening_t);
    *catalog->opening = (opening_t){{run_opening, finish_opening}, catalog, holdings_new()};
    thread_submit(catalog->writer, &catalog->opening->task);
}

catalog_t *catalog_new(context_t *context, fetcher_t *fetcher, const inventory_t *inventory)
{
    catalog_t *catalog = NEW(catalog_t);
    *catalog = (catalog_t){
        .context = context,
        .fetcher = fetcher,
        .writer = thread_new(context->loop),
        .reader = thread_new(context->loop),
        .dir = catalog_dir_new(context->settings),
        .planner = {context->settings, inventory},
    };
    TAILQ_INIT(&catalog->await_open);
    TAILQ_INIT(&catalog->demands);
    return catalog;
}

void catalog_destroy(catalog_t **catalog_p)
{
    catalog_t *catalog = *catalog_p;
    if (!catalog)
        return;
    if (catalog->update)
        update_cancel(catalog->update);
    thread_destroy(&catalog->writer);
    thread_destroy(&catalog->reader);
    update_destroy(&catalog->update);
    holdings_destroy(&catalog->planner.holdings);
    catalog_dir_destroy(&catalog->dir);
    free(catalog->planner.last);
    free(catalog);
    *catalog_p = NULL;
}

static void note_outcome(holdings_t *holdings, const draft_t *draft, nanos_t cost, nanos_t now)
{
    holding_t *holding = holdings_add(holdings, bytes_of(draft->burp_client));
    const char *reason = draft->problem.text;
    if (draft->outcome == DRAFT_OK) {
        holdings_set(holdings, holding, &draft->backups, draft->size);
        holding->changed_at = now;
        holding_drop_setback(holding, draft->added);
        holding_drop_setback(holding, (backup_key_t){0});
    } else if (draft->outcome == DRAFT_UNWRITABLE) {
        if (holding_add_setback(holding, (backup_key_t){0}, reason, cost, now))
            log_warning("cannot update the catalog of %s: %s", draft->burp_client, reason);
        return;
    } else if (holding_add_setback(holding, draft->added, reason, cost, now)) {
        log_warning("cannot catalog backup %" PRIu32 " of %s: %s", draft->added.number,
                    draft->burp_client, reason);
    }
    backup_set_remove(&holding->wanted, draft->added);
}

static void on_updated(void *arg, const draft_t *draft, nanos_t cost, nanos_t now)
{
    catalog_t *catalog = arg;
    note_outcome(catalog->planner.holdings, draft, cost, now);
    update_destroy(&catalog->update);
    catalog->plan_at = catalog->is_demanded ? now + DEMAND_GRACE : now;

    waitlist_t decided = TAILQ_HEAD_INITIALIZER(decided);
    TAILQ_FOREACH_SAFE(wakeup, &catalog->demands, in_list) {
        const demand_t *demand = (demand_t *)wakeup;
        if (catalog_has(catalog, demand->burp_client, demand->key) ||
            catalog_refusal(catalog, demand->burp_client, demand->key, now)) {
            waitlist_leave(wakeup);
            waitlist_join(&decided, wakeup);
        }
    }
    waitlist_wake(&decided, STATUS_OK, "", now);
}

static void start_update(catalog_t *catalog, job_t job, priority_t priority, nanos_t now)
{
    int64_t others = catalog->planner.holdings->size - job.holding->size;
    int64_t room = settings_max_catalog(catalog->context->settings) - others;
    draft_t draft = {
        .dir = catalog->dir,
        .burp_client = must_copy(job.holding->burp_client),
        .added = job.added,
        .backups = job.kept,
        .size = job.holding->size,
        .max_size = job.added.number ? room : INT64_MAX,
    };
    update_spec_t spec = {
        catalog->context->timers, catalog->fetcher, catalog->writer, priority, on_updated, catalog};
    catalog->update = update_start(&spec, &draft, now);
}

void catalog_dispatch(catalog_t *catalog, nanos_t now)
{
    if (catalog->update || !catalog->planner.holdings)
        return;
    const demand_t *demand = (demand_t *)TAILQ_FIRST(&catalog->demands);
    catalog->is_demanded = demand != NULL;
    if (demand) {
        holding_t *holding = holdings_add(catalog->planner.holdings, demand->burp_client);
        job_t job = {holding, backup_set_copy(&holding->backups), demand->key};
        start_update(catalog, job, demand->priority, now);
    } else if (now >= catalog->plan_at) {
        catalog->plan_at = now + PLAN_PERIOD;
        job_t job = planner_next(&catalog->planner, now);
        if (job.holding)
            start_update(catalog, job, PRIORITY_BACKGROUND, now);
    }
}

void catalog_tick(catalog_t *catalog, nanos_t now)
{
    holdings_t *holdings = catalog->planner.holdings;
    int64_t max_size = settings_max_catalog(catalog->context->settings);
    if (!holdings && now >= catalog->reopen_at)
        start_opening(catalog);
    if (holdings && max_size != catalog->max_size)
        HOLDINGS_FOREACH(holding, holdings)
            holding_drop_setbacks(holding);
    catalog->max_size = max_size;
}

void catalog_count(const catalog_t *catalog, metrics_t *metrics)
{
    const holdings_t *holdings = catalog->planner.holdings;
    if (!holdings)
        return;
    metrics->catalog_bytes += (uint64_t)holdings->size;
    HOLDINGS_FOREACH(holding, holdings)
        metrics->catalog_backups += holding->backups.count;
    metrics->catalog_backlog = planner_backlog(&catalog->planner);
    const wakeup_t *wakeup;
    TAILQ_FOREACH(wakeup, &catalog->demands, in_list)
        metrics->catalog_backlog =
            MAX(metrics->catalog_backlog, ((const demand_t *)wakeup)->backlog);
}

status_t catalog_enter(catalog_t *catalog, problem_t *problem)
{
    if (catalog->context->settings->worker.catalog == CATALOG_OFF) {
        problem_set(problem, "the worker has catalog = off. Set it to demand or all");
        return STATUS_UNSUPPORTED;
    }
    if (catalog->questions == QUESTIONS_MAX) {
        problem_set(problem, "%d other questions are using the catalog", QUESTIONS_MAX);
        return STATUS_BUSY;
    }
    catalog->questions++;
    return STATUS_OK;
}

void catalog_leave(catalog_t *catalog)
{
    catalog->questions--;
}

bool catalog_await_open(catalog_t *catalog, wakeup_t *wakeup)
{
    if (catalog->planner.holdings)
        return true;
    start_opening(catalog);
    waitlist_join(&catalog->await_open, wakeup);
    return false;
}

bool catalog_has(const catalog_t *catalog, bytes_t burp_client, backup_key_t key)
{
    const holdings_t *holdings = catalog->planner.holdings;
    const holding_t *holding = holdings ? holdings_find(holdings, burp_client) : NULL;
    return holding && backup_set_has(&holding->backups, key);
}

const char *catalog_refusal(const catalog_t *catalog, bytes_t burp_client, backup_key_t key,
                            nanos_t now)
{
    return holding_refusal(holdings_find(catalog->planner.holdings, burp_client), key, true, now);
}

void catalog_demand(catalog_t *catalog, demand_t *demand)
{
    waitlist_join(&catalog->demands, &demand->wakeup);
}

void catalog_want(catalog_t *catalog, bytes_t burp_client, backup_key_t key)
{
    backup_set_add(&holdings_add(catalog->planner.holdings, burp_client)->wanted, key);
}

reading_t *catalog_read(catalog_t *catalog, const reading_spec_t *spec)
{
    return reading_new(spec, catalog_dir_path(catalog->dir, spec->burp_client), catalog->reader);
}

void catalog_discard(catalog_t *catalog, bytes_t burp_client)
{
    log_warning("the catalog of %.*s is damaged, and is made anew", BYTES_ARGS(burp_client));
    backup_set_clear(&holdings_add(catalog->planner.holdings, burp_client)->backups);
}
