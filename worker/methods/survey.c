#include "worker/methods/survey.h"

static timers_t *timers_of(const survey_t *survey)
{
    return survey->request->backend->sources.context->timers;
}

void survey_cancel(survey_t *survey)
{
    if (!survey->request)
        return;
    fetch_cancel(&survey->waiter);
    waitlist_leave(&survey->wakeup);
    timers_cancel(timers_of(survey), &survey->alarm);
}

static void finish(survey_t *survey, nanos_t now)
{
    survey_cancel(survey);
    survey->done(survey->request, now);
}

static void advance(survey_t *survey, nanos_t now);

static void on_fetched(void *arg, const fetch_result_t *result, nanos_t now)
{
    survey_t *survey = arg;
    if (result->status == STATUS_OK)
        advance(survey, now);
    else if (survey->goal == SURVEY_TRIED)
        finish(survey, now);
    else
        request_fail(survey->request, result->status, result->text, now);
}

/* The inventory sees the reply first. */
static void fetch_list(survey_t *survey, nanos_t not_before, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_fetched};
    request_t *request = survey->request;
    fetch_spec_t spec = {
        .query = {QUERY_CLIENTS},
        .not_before = not_before,
        .flow = request->flow,
        .priority = request->priority,
        .handlers = &handlers,
        .arg = survey,
    };
    fetch(request->backend->sources.fetcher, &spec, &survey->waiter, now);
    if (survey->goal == SURVEY_TRIED)
        timers_set(timers_of(survey), &survey->alarm, survey_time_limit(request));
}

static void fail_as_unlisted(request_t *request, nanos_t now)
{
    problem_t problem;
    problem_set(&problem,
                "burp shows the monitor no client named \"%.*s\". If there is one, name the "
                "monitor as its restore_client on the burp server",
                BYTES_ARGS(request->burp_client));
    request_fail(request, STATUS_NOT_FOUND, problem.text, now);
}

static bool has_settled(const survey_t *survey, const client_record_t *record)
{
    if (!record)
        return inventory_has_settled(survey->request->backend->inventory, survey->began_at);
    return !record->unsettled_since || record->unsettled_since > survey->began_at;
}

static void advance(survey_t *survey, nanos_t now)
{
    request_t *request = survey->request;
    inventory_t *inventory = request->backend->inventory;
    if (!inventory_is_loaded(inventory)) {
        inventory_await(inventory, &survey->wakeup);
        return;
    }
    bool is_lenient = survey->goal == SURVEY_TRIED, is_late = now >= survey_time_limit(request);
    bool needs_list = survey->goal >= SURVEY_LISTED && !(is_lenient && is_late);
    const client_record_t *record =
        request->burp_client.size ? inventory_find(inventory, request->burp_client) : NULL;
    bool is_unlisted = request->burp_client.size && !record && !is_lenient;
    /* The caller may have seen a new client since the last list, so a refusal takes a newer one. */
    nanos_t not_before = is_unlisted ? request->arrived_at : request->not_before;
    if (needs_list && inventory_listed_at(inventory) < not_before) {
        fetch_list(survey, not_before, now);
        return;
    }
    if (needs_list && is_unlisted) {
        fail_as_unlisted(request, now);
        return;
    }
    survey->began_at = survey->began_at ? survey->began_at : now;
    if (survey->goal >= SURVEY_SETTLED && !has_settled(survey, record) && !is_late) {
        inventory_await(inventory, &survey->wakeup);
        timers_set(timers_of(survey), &survey->alarm, survey_time_limit(request));
        return;
    }
    finish(survey, now);
}

static void on_time_limit(void *survey, nanos_t now)
{
    survey_cancel(survey);
    advance(survey, now);
}

static void on_woken(void *survey, status_t status, const char *text, nanos_t now)
{
    advance(survey, now);
}

void survey_start(survey_t *survey, request_t *request, survey_goal_t goal, survey_fn *done,
                  nanos_t now)
{
    *survey = (survey_t){request, goal, done, .wakeup = {on_woken, survey},
                         .alarm = {on_time_limit, survey}};
    advance(survey, now);
}

const char *survey_explain(const request_t *request)
{
    if (!inventory_is_loaded(request->backend->inventory))
        return READING_DISK;
    return pool_versions(request->backend->pool) ? "before burp had listed its clients"
                                                 : WARMING_UP;
}
