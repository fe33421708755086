#include "broker/admission.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/runtime/text.h"
#include "broker/balancer.h"
#include "proto/client_limit.h"
#include "proto/query.h"

static void explain_unknown(bytes_t method, problem_t *problem)
{
    char *name = text_printable((bytes_t){method.data, MIN(method.size, NAME_SIZE - 1)});
    problem_set(problem,
                "the broker has no method named \"%s\". Check the name, or upgrade the broker",
                name);
    free(name);
}

/* Drops the fields that the message's type does not have, so that none escapes the checks. */
static message_t for_worker(const message_t *message, const method_t *method, const grant_t *grant)
{
    message_t kept = {
        .type = message->type,
        .id = message->id,
        .max_age_ms = message->max_age_ms,
        .zstd = message->zstd,
        .priority = message_priority(message_is_background(message)),
        .key = bytes_of(method->permission == PERMISSION_READ ? NULL : grant->name),
        .limit = bytes_of(grant->clients),
    };
    if (message->type == MESSAGE_QUERY) {
        kept.query = message->query;
    } else if (message->type == MESSAGE_CALL) {
        kept.method = bytes_of(method->name);
        kept.client = message->client;
        kept.window = message->window;
        kept.payload = message->payload;
    }
    return kept;
}

static status_t check_limits(const settings_t *settings, size_t pending_size,
                             const connection_t *client, const message_t *message,
                             problem_t *problem)
{
    if (request_size(message) > (size_t)settings->broker.max_request) {
        problem_set(problem, "the %s has %zu bytes, and the broker's max_request is %" PRId64,
                    message->type == MESSAGE_CALL ? "call" : "query", request_size(message),
                    settings->broker.max_request);
        return STATUS_TOO_LARGE;
    }
    if (client->pending_count >= (size_t)settings->broker.max_in_flight) {
        problem_set(problem, "this connection has reached the broker's max_in_flight of %" PRId64,
                    settings->broker.max_in_flight);
        return STATUS_BUSY;
    }
    if (pending_size >= (size_t)settings->broker.max_pending) {
        problem_set(problem,
                    "unanswered requests fill the broker's max_pending of %" PRId64 " bytes",
                    settings->broker.max_pending);
        return STATUS_BUSY;
    }
    return STATUS_OK;
}

static bool check_grant(const grant_t *grant, const request_t *request, problem_t *problem)
{
    if (!grant_covers(grant, request->server))
        return FAIL(problem, "the key %s may not ask the server %.*s, only: %s", grant->name,
                    BYTES_ARGS(request->server), grant->servers);
    return grant_permits(grant, request->method->permission) ||
           FAIL(problem,
                "the key %s may not restore files. Make one with `burpmq key add --allow restore`",
                grant->name);
}

/* A call names its burp client in a field, and a query names it in its text. */
static status_t read_route(const grant_t *grant, request_t *request, problem_t *problem)
{
    query_t query = {.client = request->message.client};
    if (request->message.type == MESSAGE_QUERY &&
        !query_parse(&query, request->message.query, problem))
        return STATUS_BAD_QUERY;
    if (query.client.size && !client_limit_allows(request->message.limit, query.client)) {
        char *globs = text_printable(request->message.limit);
        problem_set(problem, "the key %s may see only these clients: %s", grant->name, globs);
        free(globs);
        return STATUS_DENIED;
    }
    request->hash = balancer_hash(query.client);
    request->for_primary = request->method->routing == ROUTE_TO_PRIMARY || !query.client.size;
    return STATUS_OK;
}

status_t admission_check(const settings_t *settings, size_t pending_size,
                         const connection_t *client, const message_t *message, request_t *request,
                         problem_t *problem)
{
    const method_t *method = method_of(message);
    if (!method) {
        explain_unknown(message->method, problem);
        return STATUS_UNSUPPORTED;
    }
    *request = (request_t){
        .message = for_worker(message, method, &client->grant),
        .method = method,
        .server = message->server.size ? message->server : grant_default_server(&client->grant),
        .timeout = method_timeout(method, message),
        .no_wait = message->no_wait,
    };
    status_t status = check_limits(settings, pending_size, client, &request->message, problem);
    if (status != STATUS_OK)
        return status;
    if (!value_name(request->server, problem)) {
        problem_set(problem, "that is not the name of a server");
        return STATUS_BAD_QUERY;
    }
    if (!check_grant(&client->grant, request, problem))
        return STATUS_DENIED;
    if (!method_check_shape(method, message, problem))
        return STATUS_BAD_QUERY;
    return read_route(&client->grant, request, problem);
}
