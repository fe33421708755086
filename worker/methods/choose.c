/* choose: keeps some of the paths for a restore that has more than one request can hold. */
#include "worker/methods/choose.h"

#include "worker/methods/params.h"

static bool check_paths(const json_t *paths, problem_t *problem)
{
    JSON_FOREACH(path, paths)
        if (!path->value.size)
            return FAIL(problem, "a path cannot be empty. The whole backup is /");
    return json_first(paths) || FAIL(problem, "name at least one path");
}

selection_t *choose_paths(request_t *request, bytes_t ticket, const json_t *paths, nanos_t now)
{
    restorer_t *restorer = request->backend->restorer;
    problem_t problem;
    status_t status =
        check_paths(paths, &problem) ? restorer_check(restorer, &problem) : STATUS_BAD_QUERY;
    if (status != STATUS_OK) {
        request_fail(request, status, problem.text, now);
        return NULL;
    }
    selection_t *selection =
        ticket.size ? choices_take(restorer_choices(restorer), ticket) : selection_new();
    if (!selection) {
        request_fail(request, STATUS_UNAVAILABLE,
                     "the paths that were sent ahead have expired, or another worker has them",
                     now);
        return NULL;
    }
    JSON_FOREACH(path, paths)
        selection_choose(selection, path->value);
    return selection;
}

static void keep(request_t *request, selection_t *selection, nanos_t now)
{
    ticket_t ticket;
    if (!choices_put(restorer_choices(request->backend->restorer), selection, &ticket, now)) {
        request_fail(request, STATUS_BUSY, "the worker has no room for more chosen paths", now);
        return;
    }
    printout_t reply;
    fprintf(printout_open(&reply), "{\"ticket\":\"%s\"}", ticket.text);
    method_answer(request, &reply, now, now);
}

static void start(request_t *request, nanos_t now)
{
    bytes_t ticket = {0};
    const json_t *paths = NULL;
    const param_t params[] = {
        {"paths", &paths, PARAM_TEXTS, .required = true},
        {"ticket", &ticket, PARAM_TEXT},
        {0},
    };
    problem_t problem;
    json_t *json = params_read(request->params, params, &problem);
    selection_t *selection = json ? choose_paths(request, ticket, paths, now) : NULL;
    if (!json)
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
    else if (selection)
        keep(request, selection, now);
    json_destroy(&json);
}

const handler_t method_choose = {0, start};
