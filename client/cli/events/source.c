#include "client/cli/events/source.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"

/* A stream that follows can't be asked for the whole journal. So that is read to its end first,
 * which gives a cursor to follow from. */
static char *make_params(const events_request_t *request, const char *cursor, int64_t since)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out, "{\"follow\":%s", request->follows && (*cursor || since) ? "true" : "false");
    if (*cursor)
        fprintf(out, ",\"cursor\":\"%s\"", cursor);
    else if (since)
        fprintf(out, ",\"since\":%" PRId64, since);
    if (request->types)
        fprintf(out, ",\"types\":\"%s\"", request->types);
    fputc('}', out);
    fclose(out);
    return must(text);
}

void source_open(source_t *source, const events_request_t *request, int64_t since, burpmq_t *mq)
{
    char *params = make_params(request, source->position->cursor, since);
    burpmq_set_server(mq, source->position->server);
    source->is_garbled = false;
    source->stream =
        must_be_submitted(burpmq_submit_stream(mq, "events", request->client, params, source));
    free(params);
}

void source_advance(source_t *source, burpmq_t *mq)
{
    json_destroy(&source->row);
    if (source->unread.size) {
        bytes_t line = bytes_take_until(&source->unread, '\n');
        bytes_skip(&source->unread, "\n");
        if ((source->row = row_parse(line, source->position->server)))
            return;
        source->is_garbled = true;
        burpmq_cancel(mq, source->stream);
    }
    source_clear(source);
}

void source_take(source_t *source, burpmq_reply_t **reply, burpmq_t *mq)
{
    if (burpmq_reply_is_chunk(*reply)) {
        source->chunk = *reply;
        source->unread = (bytes_t){burpmq_reply_data(*reply), burpmq_reply_size(*reply)};
        *reply = NULL;
        source_advance(source, mq);
        return;
    }
    source->stream = 0;
    source->failure.status = burpmq_reply_status(*reply);
    problem_set(&source->failure.problem, "%s", burpmq_reply_message(*reply));
    if (source->is_garbled)
        source->failure =
            (failure_t){BURPMQ_BURP_ERROR, {"the worker sent a row that is not one of its events"}};
    burpmq_reply_destroy(reply);
}

void source_clear(source_t *source)
{
    json_destroy(&source->row);
    burpmq_reply_destroy(&source->chunk);
    source->unread = (bytes_t){0};
}

void source_add_servers(positions_t *positions, const json_t *status)
{
    JSON_FOREACH(server, json_get(status, "servers"))
        if (value_name(bytes_of(json_text(server, "name")), &(problem_t){0}))
            positions_get(positions, json_text(server, "name"));
}

bool source_is_wanted(const position_t *position, const events_request_t *request)
{
    return !*request->server || strcmp(position->server, request->server) == 0;
}

exit_code_t source_report(const source_t *source, const events_request_t *request)
{
    const failure_t *failure = &source->failure;
    const char *server = source->position->server;
    output_note("events of %s are missing: %s: %s", server, burpmq_status_name(failure->status),
                failure->problem.text);
    if (request->is_json) {
        printf("{\"server\":\"%s\",", server);
        output_error_members(failure->status, failure->problem.text);
        puts("}");
    }
    return exit_code_of(failure->status);
}
