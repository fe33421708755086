/* events: a stream of what has happened, from the journal. */
#include "worker/methods/feed.h"
#include "worker/methods/params.h"
#include "worker/methods/survey.h"

typedef struct {
    feed_spec_t spec;
    survey_t survey;
} call_t;

static bool read_spec(feed_spec_t *spec, bytes_t text, problem_t *problem)
{
    bytes_t cursor = {0}, types = {0};
    int64_t since = -1;
    const param_t params[] = {
        {"cursor", &cursor, PARAM_TEXT},        {"since", &since, PARAM_COUNT},
        {"follow", &spec->follows, PARAM_FLAG}, {"types", &types, PARAM_TEXT},
        {"recap", &spec->recaps, PARAM_FLAG},   {0},
    };
    json_t *json = params_read(text, params, problem);
    spec->filter.types = ~0U;
    /* A follower whose clock is ahead of this one must not lose the events in between. */
    spec->cursor.floor = MIN(since, spec->follows ? time(NULL) : CURSOR_TIME_MAX);
    bool valid = json && (!cursor.data || cursor_parse(cursor, &spec->cursor, problem)) &&
                 (!types.data || event_types_parse(types, &spec->filter.types, problem)) &&
                 (!spec->recaps || since >= 0 || FAIL(problem, "recap needs since"));
    spec->origin = cursor.data     ? FROM_CURSOR
                   : since >= 0    ? FROM_TIME
                   : spec->follows ? FROM_NOW
                                   : FROM_START;
    spec->recaps &= spec->origin == FROM_TIME;
    json_destroy(&json);
    return valid;
}

static void on_surveyed(request_t *request, nanos_t now)
{
    request_answer(request, feed_new(request->backend, &((call_t *)request->data)->spec), now, now);
}

static void start(request_t *request, nanos_t now)
{
    call_t *call = request->data;
    call->spec.filter.burp_client = request->burp_client;
    call->spec.client_limit = request->client_limit;
    problem_t problem;
    if (read_spec(&call->spec, request->params, &problem))
        survey_start(&call->survey, request, call->spec.follows ? SURVEY_LOADED : SURVEY_TRIED,
                     on_surveyed, now);
    else
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
}

static void stop(request_t *request)
{
    survey_cancel(&((call_t *)request->data)->survey);
}

const handler_t method_events = {sizeof(call_t), start, stop, survey_explain};
