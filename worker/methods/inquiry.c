#include "worker/methods/inquiry.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "worker/catalog/planner.h"
#include "worker/methods/search.h"

enum {
    ROWS_AHEAD = 128 << 10, /* it pauses while this much waits for the caller */
    CLIENTS_AT_ONCE = 64,   /* to choose from, before other events have their turn */
    FEW_CLIENTS = 100,      /* burp is asked about each of so many, whatever the inventory knows */
};

#define PROGRESS_PERIOD MILLISECONDS(500)

typedef struct {
    char *burp_client;
    size_t lacking; /* backups that it will have to wait for, as far as the inventory knows */
} target_t;

typedef struct {
    producer_t base;
    inquiry_spec_t spec;
    json_t *params;
    search_context_t context;
    const backend_t *backend;
    enum { OPENING, CHOOSING, SEARCHING, ENDED } stage;
    bool is_waiting; /* for the catalog to open, or for the search */
    wakeup_t opened;
    alarm_t next_turn;
    waitlist_t readers;

    char *last_considered;
    target_t *targets;
    size_t target_count, started;
    search_t *search;

    alarm_t progress;
    nanos_t progress_due, first_wait_at, last_wait_at;
} inquiry_t;

static timers_t *timers_of(const inquiry_t *inquiry)
{
    return inquiry->backend->sources.context->timers;
}

static bool is_chosen(const inquiry_t *inquiry, const client_record_t *record)
{
    if (!request_may_see(inquiry->context.request, record->name))
        return false;
    JSON_FOREACH(glob, inquiry->spec.globs)
        if (fnmatch(glob->value.data, record->name.data, 0) == 0)
            return true;
    return !inquiry->spec.globs;
}

static void add_target(inquiry_t *inquiry, const client_record_t *record)
{
    needs_t needs = {inquiry->backend->catalog, record->name};
    backup_set_t listed = record_backups(record);
    needs_choose(&needs, &inquiry->spec, &listed);
    target_t target = {must_copy(record->name), needs_count_lacking(&needs)};
    backup_set_clear(&listed);
    needs_clear(&needs);
    inquiry->targets = must_grow(inquiry->targets, inquiry->target_count, sizeof target);
    inquiry->targets[inquiry->target_count++] = target;
    inquiry->context.expected += target.lacking;
}

/* Returns whether all have been chosen. */
static bool choose_some(inquiry_t *inquiry)
{
    const inventory_t *inventory = inquiry->backend->inventory;
    bytes_t only = inquiry->context.request->burp_client;
    const client_record_t *record = only.size ? inventory_find(inventory, only)
                                              : inventory_next(inventory, inquiry->last_considered);
    if (only.size && !record) {
        inquiry->context.status = STATUS_NOT_FOUND;
        problem_set(&inquiry->context.problem, "burp no longer lists %.*s", BYTES_ARGS(only));
    }
    for (int i = 0; record && i < CLIENTS_AT_ONCE; i++) {
        if (is_chosen(inquiry, record))
            add_target(inquiry, record);
        free(inquiry->last_considered);
        inquiry->last_considered = must_copy(record->name);
        record = only.size ? NULL : inventory_next(inventory, inquiry->last_considered);
    }
    return !record;
}

static void on_progress_due(void *arg, nanos_t now)
{
    inquiry_t *inquiry = arg;
    size_t done = inquiry->context.catalogued;
    size_t left = search_backlog(inquiry->search) + inquiry->context.expected;
    double seconds = to_seconds(inquiry->last_wait_at - inquiry->first_wait_at);
    inquiry->progress_due = now + PROGRESS_PERIOD;
    timers_set(timers_of(inquiry), &inquiry->progress, inquiry->progress_due);
    if (inquiry->context.rows->size >= ROWS_AHEAD)
        return;
    printout_t row;
    fprintf(printout_open(&row), "{\"progress\":{\"done\":%zu,\"total\":%zu", done, done + left);
    json_write_figure(row.out, "seconds_left",
                      done ? (int64_t)(seconds / (double)done * (double)left + 0.5) : -1);
    fputs("}}\n", row.out);
    printout_close(&row, inquiry->context.rows);
    waitlist_wake(&inquiry->readers, STATUS_OK, "", now);
}

static void step_search(inquiry_t *inquiry, nanos_t now)
{
    if (!inquiry->search && inquiry->started == inquiry->target_count) {
        inquiry->stage = ENDED;
        return;
    }
    if (!inquiry->search) {
        const target_t *target = &inquiry->targets[inquiry->started++];
        inquiry->context.expected -= target->lacking;
        inquiry->search =
            search_new(&inquiry->context, target->burp_client, inquiry->target_count > FEW_CLIENTS);
    }
    search_state_t state = search_step(inquiry->search, now);
    inquiry->is_waiting = state != SEARCH_ENDED;
    if (state == SEARCH_ENDED)
        search_destroy(&inquiry->search);
    if (state == SEARCH_CATALOGUING) {
        inquiry->first_wait_at = inquiry->first_wait_at ? inquiry->first_wait_at : now;
        inquiry->last_wait_at = now;
        timers_set(timers_of(inquiry), &inquiry->progress, MAX(inquiry->progress_due, now));
    }
}

static void advance(void *arg, nanos_t now)
{
    inquiry_t *inquiry = arg;
    while (!inquiry->is_waiting && inquiry->stage != ENDED &&
           inquiry->context.rows->size < ROWS_AHEAD) {
        if (inquiry->context.status != STATUS_OK) {
            inquiry->stage = ENDED;
        } else if (inquiry->stage == SEARCHING) {
            step_search(inquiry, now);
        } else if (inquiry->stage == OPENING) {
            inquiry->is_waiting = !catalog_await_open(inquiry->backend->catalog, &inquiry->opened);
            inquiry->stage = CHOOSING;
        } else if (choose_some(inquiry)) {
            inquiry->stage = SEARCHING;
        } else {
            timers_set(timers_of(inquiry), &inquiry->next_turn, now + 1);
            break;
        }
    }
    if (inquiry->context.rows->size || inquiry->stage == ENDED)
        waitlist_wake(&inquiry->readers, STATUS_OK, "", now);
}

static void resume(void *arg, nanos_t now)
{
    inquiry_t *inquiry = arg;
    inquiry->is_waiting = false;
    timers_cancel(timers_of(inquiry), &inquiry->progress);
    advance(inquiry, now);
}

static void on_opened(void *arg, status_t status, const char *text, nanos_t now)
{
    inquiry_t *inquiry = arg;
    inquiry->context.status = status;
    problem_set(&inquiry->context.problem, "%s", text);
    resume(inquiry, now);
}

/* Moves whole rows, and at least one. */
static void take_rows(blob_t *rows, blob_t *out, size_t limit)
{
    const char *end = memrchr(rows->data, '\n', MIN(rows->size, limit));
    end = (end ? end : (const char *)memchr(rows->data, '\n', rows->size)) + 1;
    size_t size = (size_t)(end - rows->data);
    blob_add(out, (bytes_t){rows->data, size});
    memmove(rows->data, end, rows->size -= size);
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    inquiry_t *inquiry = (inquiry_t *)base;
    blob_t *rows = inquiry->context.rows;
    if (inquiry->stage == ENDED && !rows->size) {
        base->finished = true;
        *problem = inquiry->context.problem;
        return inquiry->context.status;
    }
    if (rows->size)
        take_rows(rows, out, limit);
    if (inquiry->stage != ENDED && !inquiry->is_waiting)
        timers_set(timers_of(inquiry), &inquiry->next_turn, clock_now());
    if (inquiry->stage != ENDED && !rows->size)
        waitlist_join(&inquiry->readers, &base->more);
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    inquiry_t *inquiry = (inquiry_t *)base;
    search_destroy(&inquiry->search);
    waitlist_leave(&inquiry->opened);
    timers_cancel(timers_of(inquiry), &inquiry->next_turn);
    timers_cancel(timers_of(inquiry), &inquiry->progress);
    catalog_leave(inquiry->backend->catalog);
    for (size_t i = 0; i < inquiry->target_count; i++)
        free(inquiry->targets[i].burp_client);
    free(inquiry->targets);
    free(inquiry->last_considered);
    blob_release(&inquiry->context.rows);
    json_destroy(&inquiry->params);
}

static void on_surveyed(request_t *request, nanos_t now)
{
    inquiry_call_t *call = request->data;
    problem_t problem;
    status_t status = catalog_enter(request->backend->catalog, &problem);
    if (status != STATUS_OK) {
        request_fail(request, status, problem.text, now);
        return;
    }
    inquiry_t *inquiry = NEW(inquiry_t);
    *inquiry = (inquiry_t){
        .base = {produce, destroy, blob_new()},
        .spec = call->spec,
        .params = call->params,
        .context = {request, &inquiry->spec, blob_new(), .resume = resume, .arg = inquiry},
        .backend = request->backend,
        .opened = {on_opened, inquiry},
        .next_turn = {advance, inquiry},
        .progress = {on_progress_due, inquiry},
    };
    TAILQ_INIT(&inquiry->readers);
    call->params = NULL;
    request_answer(request, &inquiry->base, now, now);
}

inquiry_spec_t *inquiry_prepare(request_t *request, void (*begin)(reading_t *),
                                bool (*step)(reading_t *, FILE *))
{
    inquiry_call_t *call = request->data;
    call->spec = (inquiry_spec_t){{begin, step}, .waits = true};
    return &call->spec;
}

void inquiry_start(request_t *request, const param_t *params, nanos_t now)
{
    inquiry_call_t *call = request->data;
    const inquiry_spec_t *spec = &call->spec;
    problem_t problem;
    if ((call->params = params_read(request->params, params, &problem)) &&
        (!spec->check || spec->check(spec, &problem)) &&
        (spec->spans_clients || query_check_client(request->burp_client, &problem)))
        survey_start(&call->survey, request, SURVEY_LISTED, on_surveyed, now);
    else
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
}

void inquiry_stop(request_t *request)
{
    inquiry_call_t *call = request->data;
    survey_cancel(&call->survey);
    json_destroy(&call->params);
}
