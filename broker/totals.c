#include "broker/totals.h"

#include "base/runtime/alloc.h"

/* Beyond this many, the worker that has been silent longest is forgotten. */
enum { WORKERS_MAX = 1024 };

typedef struct last_report {
    uint64_t instance;
    nanos_t at;
    metrics_t counters;
} last_report_t;

static last_report_t *find(const totals_t *totals, uint64_t instance)
{
    for (size_t i = 0; i < totals->count; i++)
        if (totals->workers[i].instance == instance)
            return &totals->workers[i];
    return NULL;
}

static last_report_t *make_room(totals_t *totals)
{
    if (totals->count < WORKERS_MAX) {
        totals->workers = must_grow(totals->workers, totals->count, sizeof *totals->workers);
        return &totals->workers[totals->count++];
    }
    last_report_t *oldest = totals->workers;
    for (size_t i = 1; i < totals->count; i++)
        if (totals->workers[i].at < oldest->at)
            oldest = &totals->workers[i];
    /* If that worker returns, its past must not be counted again. */
    totals->new_from = MAX(totals->new_from, oldest->instance + 1);
    return oldest;
}

/* Returns the gain. A late report from a connection that has been replaced may be lower. */
static uint64_t advance(uint64_t *counter, int64_t reported)
{
    uint64_t before = *counter;
    *counter = MAX(before, (uint64_t)MAX(reported, 0));
    return *counter - before;
}

static void add_gains(metrics_t *sum, metrics_t *counters, const json_t *metrics)
{
#define X(name, grows, description) \
    sum->name += (grows) ? advance(&counters->name, json_integer(metrics, #name)) : 0;
    METRICS(X)
#undef X
}

void totals_add_report(totals_t *totals, uint64_t instance, const json_t *metrics, nanos_t now)
{
    if (!metrics)
        return;
    last_report_t *last = find(totals, instance);
    bool counts = last || instance >= totals->new_from;
    if (!last) {
        last = make_room(totals);
        *last = (last_report_t){.instance = instance};
    }
    last->at = now;
    add_gains(counts ? &totals->sum : &(metrics_t){0}, &last->counters, metrics);
}

void totals_clear(totals_t *totals)
{
    free(totals->workers);
    *totals = (totals_t){0};
}
