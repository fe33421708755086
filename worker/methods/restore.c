/* restore: a stream of rows about a restore, and then its tar archive. */
#include <inttypes.h>

#include "worker/methods/choose.h"
#include "worker/methods/params.h"
#include "worker/methods/survey.h"

enum { PASSWORD_MAX = 1024 };

#define PROGRESS_PERIOD MILLISECONDS(250)

typedef struct {
    producer_t base;
    restore_t *restore;
    timers_t *timers;
    alarm_t progress_due;
    size_t reported; /* the items whose outcomes have had their rows */
    bool is_in_archive;
} courier_t;

static void on_progress_due(void *arg, nanos_t now)
{
    wakeup_t *more = &((courier_t *)arg)->base.more;
    waitlist_leave(more);
    more->wake(more->arg, STATUS_OK, "", now);
}

static void print_progress(FILE *out, courier_t *courier)
{
    restore_stage_t stage = restore_stage(courier->restore);
    int64_t done, total;
    restore_progress(courier->restore, &done, &total);
    fprintf(out, "{\"progress\":{\"stage\":\"%s\",\"done\":%" PRId64 ",\"total\":%" PRId64 "}}\n",
            stage == RESTORE_WAITING   ? "waiting"
            : stage == RESTORE_LISTING ? "listing"
                                       : "restoring",
            done, total);
    timers_set(courier->timers, &courier->progress_due, clock_now() + PROGRESS_PERIOD);
    restore_await(courier->restore, &courier->base.more);
}

static void print_outcome(FILE *out, const item_t *item)
{
    fputs("{\"path\":", out);
    json_write_string(out, bytes_of(item->path));
    fprintf(out, ",\"outcome\":\"%s\",\"reason\":",
            item->outcome == ITEM_CHANGED   ? "changed"
            : item->outcome == ITEM_SKIPPED ? "skipped"
                                            : "failed");
    json_write_string(out, bytes_of(item->reason));
    fputs("}\n", out);
}

static void print_outcomes(FILE *out, courier_t *courier, const selection_t *selection,
                           restore_totals_t totals, size_t limit)
{
    for (; courier->reported < selection->count && (size_t)ftell(out) < limit; courier->reported++)
        if (selection->items[courier->reported]->outcome != ITEM_SOUND)
            print_outcome(out, selection->items[courier->reported]);
    courier->is_in_archive = courier->reported == selection->count;
    if (courier->is_in_archive)
        fprintf(out, "{\"archive\":{\"entries\":%zu,\"bytes\":%" PRId64 "}}\n", totals.entries,
                totals.bytes);
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    courier_t *courier = (courier_t *)base;
    restore_t *restore = courier->restore;
    restore_totals_t totals;
    const selection_t *selection = restore_outcomes(restore, &totals);
    if (restore_stage(restore) == RESTORE_ENDED && (!selection || courier->is_in_archive)) {
        base->finished = true;
        return restore_status(restore, problem);
    }
    if (courier->is_in_archive) {
        if (!restore_take(restore, out))
            restore_await(restore, &base->more);
        return STATUS_OK;
    }
    printout_t rows;
    if (selection)
        print_outcomes(printout_open(&rows), courier, selection, totals, limit);
    else
        print_progress(printout_open(&rows), courier);
    printout_close(&rows, out);
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    courier_t *courier = (courier_t *)base;
    timers_cancel(courier->timers, &courier->progress_due);
    waitlist_leave(&base->more);
    restore_release(courier->restore);
}

typedef struct {
    json_t *params;
    restore_spec_t spec;
    bytes_t ticket;
    const json_t *paths;
    survey_t survey;
} call_t;

static void on_surveyed(request_t *request, nanos_t now)
{
    call_t *call = request->data;
    selection_t *selection = choose_paths(request, call->ticket, call->paths, now);
    if (!selection)
        return;
    call->spec.selection = selection;
    courier_t *courier = NEW(courier_t);
    *courier = (courier_t){
        .base = {produce, destroy, blob_new()},
        .restore = restorer_add(request->backend->restorer, &call->spec),
        .timers = request->backend->sources.context->timers,
        .progress_due = {on_progress_due, courier},
    };
    request_answer(request, &courier->base, now, now);
}

/* It becomes a line of burp's configuration. */
static bool check_password(bytes_t password, problem_t *problem)
{
    return (password.size <= PASSWORD_MAX && !bytes_hold(password, '\n')) ||
           FAIL(problem, "a password is one line of at most %d bytes", PASSWORD_MAX);
}

static void start(request_t *request, nanos_t now)
{
    call_t *call = request->data;
    call->spec =
        (restore_spec_t){request->burp_client, request->key_name, .priority = request->priority};
    const param_t params[] = {
        {"backup", &call->spec.backup, PARAM_BACKUP, .required = true},
        {"paths", &call->paths, PARAM_TEXTS, .required = true},
        {"ticket", &call->ticket, PARAM_TEXT},
        {"password", &call->spec.password, PARAM_TEXT},
        {"one_file", &call->spec.wants_one_file, PARAM_FLAG},
        {0},
    };
    problem_t problem;
    if (query_check_client(request->burp_client, &problem) &&
        (call->params = params_read(request->params, params, &problem)) &&
        check_password(call->spec.password, &problem))
        survey_start(&call->survey, request, SURVEY_LISTED, on_surveyed, now);
    else
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
}

static void stop(request_t *request)
{
    call_t *call = request->data;
    survey_cancel(&call->survey);
    json_destroy(&call->params);
}

const handler_t method_restore = {sizeof(call_t), start, stop, survey_explain};
