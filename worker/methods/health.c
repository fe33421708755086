/* health: a stream with the verdict on each burp client, made from the inventory as it is read. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "worker/methods/params.h"
#include "worker/methods/survey.h"

typedef struct {
    producer_t base;
    const backend_t *backend;
    bytes_t client_limit;
    int64_t warn, crit;
    nanos_t waited_from;
    nanos_t listed_at;
    char *only; /* the one client to judge, or NULL */
    char *last; /* the name in the last row, or NULL */
} judge_t;

static void print_backup(FILE *out, const evidence_t *evidence)
{
    fprintf(out, "{\"number\":%" PRIu32 ",\"timestamp\":%" PRId64 ",\"ended\":%" PRId64,
            evidence->latest.number, evidence->latest.timestamp, evidence->ended);
    figures_print(out, &evidence->figures);
    json_write_figure(out, "received", evidence->figures.received);
    putc('}', out);
}

static void print_row(FILE *out, const judge_t *judge, const client_record_t *record,
                      const health_limits_t *limits)
{
    evidence_t evidence = record->evidence;
    if (!record->has_evidence ||
        (record->unsettled_since && record->unsettled_since <= judge->waited_from)) {
        evidence.listed = false;
        evidence.doubt = "its backups have not been read yet";
    }
    verdict_t verdict = verdict_of(&evidence, limits, time(NULL));
    fputs("{\"name\":", out);
    json_write_string(out, record->name);
    fprintf(out, ",\"state\":\"%s\",\"severity\":\"%s\",\"note\":", verdict.state,
            verdict.severity);
    json_write_string(out, bytes_of(verdict.note.text));
    fputs(",\"run_status\":", out);
    json_write_string(out, bytes_of(record->run_status));
    fputs(",\"labels\":[", out);
    for (char **label = record->labels; *label; label++) {
        fputs(label == record->labels ? "" : ",", out);
        json_write_string(out, bytes_of(*label));
    }
    uint64_t tenths = to_milliseconds(clock_now() - judge->listed_at) / 100;
    fprintf(out,
            "],\"warn\":%" PRId64 ",\"crit\":%" PRId64 ",\"verdict_age\":%" PRIu64 ".%" PRIu64
            ",\"last_backup\":",
            limits->warn, limits->crit, tenths / 10, tenths % 10);
    if (evidence.latest.number)
        print_backup(out, &evidence);
    else
        fputs("null", out);
    fprintf(out, ",\"unfinished\":%s", evidence.running ? "true" : "false");
    json_write_figure(out, "failures", record->announced.failures);
    const journal_head_t *head = journal_head(inventory_journal(judge->backend->inventory));
    json_write_figure(out, "counted_since", head->began);
    json_write_figure(out, "counted_by", head->id % INT32_MAX);
    fputs("}\n", out);
}

static void judge_one(FILE *out, const judge_t *judge, const client_record_t *record)
{
    if (!client_limit_allows(judge->client_limit, record->name))
        return;
    health_limits_t limits =
        health_limits(judge->backend->sources.context->settings, record->name.data,
                      (const char *const *)record->labels, judge->warn, judge->crit);
    const versions_t *versions = pool_versions(judge->backend->pool);
    bool is_monitor = versions && client_record_is_only(record, versions->cname);
    if (judge->only || (!limits.ignore && !is_monitor))
        print_row(out, judge, record, &limits);
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    judge_t *judge = (judge_t *)base;
    const inventory_t *inventory = judge->backend->inventory;
    const client_record_t *record = judge->only ? inventory_find(inventory, bytes_of(judge->only))
                                                : inventory_next(inventory, judge->last);
    if (judge->only && !record) {
        problem_set(problem, "burp no longer lists %s", judge->only);
        return STATUS_NOT_FOUND;
    }
    printout_t rows;
    printout_open(&rows);
    const char *last = NULL;
    while (record && out->size + (size_t)ftell(rows.out) < limit) {
        judge_one(rows.out, judge, record);
        last = record->name.data;
        record = judge->only ? NULL : inventory_next(inventory, last);
    }
    printout_close(&rows, out);
    if (last) {
        free(judge->last);
        judge->last = must_format("%s", last);
    }
    base->finished = !record;
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    free(((judge_t *)base)->only);
    free(((judge_t *)base)->last);
}

typedef struct {
    int64_t warn, crit;
    survey_t survey;
} health_t;

static void on_surveyed(request_t *request, nanos_t now)
{
    const health_t *health = request->data;
    judge_t *judge = NEW(judge_t);
    *judge = (judge_t){
        .base = {produce, destroy, blob_new()},
        .backend = request->backend,
        .client_limit = request->client_limit,
        .warn = health->warn,
        .crit = health->crit,
        .waited_from = health->survey.began_at,
        .listed_at = inventory_listed_at(request->backend->inventory),
        .only = request->burp_client.size ? must_copy(request->burp_client) : NULL,
    };
    request_answer(request, &judge->base, judge->listed_at, now);
}

static void start(request_t *request, nanos_t now)
{
    health_t *health = request->data;
    health->warn = health->crit = -1;
    const param_t params[] = {
        {"warn", &health->warn, PARAM_COUNT},
        {"crit", &health->crit, PARAM_COUNT},
        {0},
    };
    problem_t problem;
    if (!params_check(request->params, params, &problem))
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
    else if (health->crit >= 0 && health->warn > health->crit)
        request_fail(request, STATUS_BAD_QUERY, "warn must not be more than crit", now);
    else
        survey_start(&health->survey, request, SURVEY_SETTLED, on_surveyed, now);
}

static void stop(request_t *request)
{
    survey_cancel(&((health_t *)request->data)->survey);
}

const handler_t method_health = {sizeof(health_t), start, stop, survey_explain};
