#include "client/cli/health/request.h"

#include <inttypes.h>

#include "base/runtime/human.h"
#include "client/cli/output.h"
#include "client/cli/setup.h"

/* A threshold without a unit is in seconds. Below this, its user probably meant days or hours. */
#define LEAST_LIKELY_AGE SECONDS(600)

/* Adds the option to the parameters, which are left open. Without it, the worker decides. */
static bool add_age(health_request_t *request, const options_t *options, option_t option,
                    nanos_t *age, problem_t *problem)
{
    const char *text = options->value[option];
    if (!text)
        return true;
    if (!options_read_duration(options, option, age, problem))
        return false;
    if (*age && *age < LEAST_LIKELY_AGE && !value_age(text, &(int64_t){0}, problem))
        output_note("--%s %s means %s. For days, write %sd", options_name(option), text,
                    human_period(*age / SECONDS(1)).text, text);
    size_t used = strlen(request->params);
    snprintf(request->params + used, sizeof request->params - used, "%c\"%s\":%" PRId64,
             used ? ',' : '{', options_name(option), *age / SECONDS(1));
    return true;
}

bool health_request_read(health_request_t *request, const options_t *options, problem_t *problem)
{
    *request = (health_request_t){.problems_only = options->value[OPTION_PROBLEMS]};
    nanos_t warn = 0, crit = NEVER;
    if (!setup_client(options, request->server, &request->client, problem) ||
        !add_age(request, options, OPTION_WARN, &warn, problem) ||
        !add_age(request, options, OPTION_CRIT, &crit, problem))
        return false;
    if (warn > crit)
        return FAIL(problem, "--warn (%s) must not be more than --crit (%s)",
                    options->value[OPTION_WARN], options->value[OPTION_CRIT]);
    if (*request->params)
        request->params[strlen(request->params)] = '}';
    request->filters = filters_read(options);
    return true;
}

void health_request_clear(health_request_t *request)
{
    filters_clear(&request->filters);
}
