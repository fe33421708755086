#include "client/cli/events/request.h"

#include "client/cli/setup.h"
#include "client/cli/when.h"
#include "proto/event_type.h"

#define COMMAND_LIMIT SECONDS(60)

/* `word` is CLIENT or SERVER/CLIENT, or NULL. */
static bool read_client(events_request_t *request, const char *word, problem_t *problem)
{
    const char *slash = word ? strchr(word, '/') : NULL;
    request->client = slash ? slash + 1 : word;
    if (word && !*request->client)
        return FAIL(problem, "a client's name cannot be empty");
    if (!slash)
        return true;
    bytes_t server = {word, (size_t)(slash - word)};
    if (!value_name(server, problem))
        return FAIL(problem, "the server in SERVER/CLIENT %s", problem->text);
    if (*request->server && !bytes_are(server, request->server))
        return FAIL(problem, "%s is not on --server %s", word, request->server);
    snprintf(request->server, sizeof request->server, "%.*s", BYTES_ARGS(server));
    return true;
}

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
    const char *server = options->value[OPTION_SERVER], *since = options->value[OPTION_SINCE];
    snprintf(request->server, sizeof request->server, "%s", server ? server : "");
    int64_t now = time(NULL);
    request->since = request->follows ? now : 0;
    if (since && !when_parse(since, now, &request->since, problem))
        return FAIL(problem, "--since %s", problem->text);
    if (request->types && !event_types_parse(bytes_of(request->types), &(unsigned){0}, problem))
        return FAIL(problem, "--type %s", problem->text);
    return read_client(request, options->words[0], problem) &&
           setup_timeout(options, &request->command_limit, problem);
}
