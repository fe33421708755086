#include "client/cli/health/request.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/value.h"

/* Adds --NAME to the parameters, which are left open. Without the option, the worker decides. */
static bool add_age(health_request_t *request, const char *name, const char *text, nanos_t *age,
                    problem_t *problem)
{
    if (!text)
        return true;
    if (!value_duration(text, age, problem))
        return FAIL(problem, "--%s %s", name, problem->text);
    size_t used = strlen(request->params);
    snprintf(request->params + used, sizeof request->params - used, "%c\"%s\":%" PRId64,
             used ? ',' : '{', name, *age / SECONDS(1));
    return true;
}

bool health_request_read(health_request_t *request, const options_t *options, problem_t *problem)
{
    *request = (health_request_t){
        .server = options->value[OPTION_SERVER],
        .only = options->value[OPTION_ONLY],
        .exclude = options->value[OPTION_EXCLUDE],
        .labels = options->value[OPTION_LABEL],
        .problems_only = options->value[OPTION_PROBLEMS],
    };
    const char *warn = options->value[OPTION_WARN], *crit = options->value[OPTION_CRIT];
    nanos_t warn_age = 0, crit_age = NEVER;
    if (!add_age(request, "warn", warn, &warn_age, problem) ||
        !add_age(request, "crit", crit, &crit_age, problem))
        return false;
    if (*request->params)
        request->params[strlen(request->params)] = '}';
    return warn_age <= crit_age ||
           FAIL(problem, "--warn (%s) must not be more than --crit (%s)", warn, crit);
}

/* A pattern with a slash is for SERVER/CLIENT. */
static bool matches_any(const char *patterns, const char *server, const char *client)
{
    bool matches = false;
    for (bytes_t rest = bytes_of(patterns); rest.size && !matches;) {
        char *pattern = must_copy(bytes_take_item(&rest));
        char *path = strchr(pattern, '/') ? must_format("%s/%s", server, client) : NULL;
        matches = fnmatch(pattern, path ? path : client, 0) == 0;
        free(path);
        free(pattern);
    }
    return matches;
}

static bool has_any_label(const char *labels, const json_t *row)
{
    for (bytes_t rest = bytes_of(labels); rest.size; bytes_skip(&rest, "\n")) {
        bytes_t wanted = bytes_take_until(&rest, '\n');
        JSON_FOREACH(label, json_get(row, "labels"))
            if (bytes_equal(label->value, wanted))
                return true;
    }
    return false;
}

bool health_request_selects_name(const health_request_t *request, const char *server,
                                 const char *client)
{
    return (!request->only || matches_any(request->only, server, client)) &&
           !matches_any(request->exclude, server, client);
}

bool health_request_selects(const health_request_t *request, const char *server, const json_t *row)
{
    return health_request_selects_name(request, server, json_text(row, "name")) &&
           (!request->labels || has_any_label(request->labels, row));
}
