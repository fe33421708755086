#include "client/cli/events/request.h"

#include "client/cli/setup.h"
#include "client/cli/when.h"
#include "proto/event_type.h"

#define COMMAND_LIMIT SECONDS(60)

bool events_request_read(events_request_t *request, const options_t *options, problem_t *problem)
{
    *request = (events_request_t){
        .types = options->value[OPTION_TYPE],
        .follows = options->value[OPTION_FOLLOW],
        .is_json = options->value[OPTION_JSON],
        .cursor_path = options->value[OPTION_CURSOR],
        .command = options->value[OPTION_EXEC],
        .command_limit = COMMAND_LIMIT,
    };
    const char *since = options->value[OPTION_SINCE];
    int64_t now = time(NULL);
    request->since = request->follows ? now : 0;
    if (since && !when_parse(since, now, &request->since, problem))
        return FAIL(problem, "--since %s", problem->text);
    if (request->types && !event_types_parse(bytes_of(request->types), &(unsigned){0}, problem))
        return FAIL(problem, "--type %s", problem->text);
    return setup_client(options, request->server, &request->client, problem) &&
           setup_timeout(options, &request->command_limit, problem);
}
