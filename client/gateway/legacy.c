#include "client/gateway/legacy.h"

#include <endian.h>
#include <sodium.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "base/runtime/text.h"
#include "proto/query.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

enum { HEADER_SIZE = 2 + LEGACY_LENGTH_SIZE };

uint64_t legacy_length(const char prefix[static LEGACY_LENGTH_SIZE])
{
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    return be64toh(length);
}

/* Compares hashes, so that the time taken reveals neither the password nor its length. */
static bool is_password(const json_t *given, const char *password)
{
    if (!given || given->type != JSON_STRING)
        return false;
    unsigned char a[crypto_generichash_BYTES], b[crypto_generichash_BYTES];
    crypto_generichash(a, sizeof a, (const unsigned char *)given->value.data, given->value.size,
                       NULL, 0);
    crypto_generichash(b, sizeof b, (const unsigned char *)password, strlen(password), NULL, 0);
    return sodium_memcmp(a, b, sizeof a) == 0;
}

static legacy_request_t bad(const char *fault)
{
    return (legacy_request_t){.kind = LEGACY_BAD, .fault = fault};
}

static legacy_request_t parse_function(const char *name, const settings_t *settings)
{
    static const char *const names[] = {
        [LEGACY_CLIENT_VERSION] = "client_version",
        [LEGACY_SERVER_VERSION] = "server_version",
        [LEGACY_STATISTICS] = "statistics",
        [LEGACY_MONITOR_VERSION] = "monitor_version",
        [LEGACY_BATCH_LIST_SUPPORTED] = "batch_list_supported",
    };
    for (legacy_kind_t kind = LEGACY_CLIENT_VERSION; kind < COUNT_OF(names); kind++)
        if (strcmp(name, names[kind]) == 0)
            return (legacy_request_t){.kind = kind, .timeout = to_seconds(settings->burp.timeout)};
    return bad("the request has neither a query nor a function that the gateway knows");
}

static legacy_request_t parse_query(const json_t *json, bytes_t text, const settings_t *settings)
{
    if (bytes_hold(text, '\0'))
        return bad("a query cannot hold a NUL byte");
    query_t query;
    problem_t ignored;
    bool browses = query_parse(&query, text, &ignored) && query_browses(&query);
    const json_t *timeout = json_get(json, "timeout"), *cache = json_get(json, "cache");
    double asked = timeout && timeout->type == JSON_NUMBER ? strtod(timeout->value.data, NULL) : 0;
    bool afresh = cache && !bytes_are(cache->value, "true");
    return (legacy_request_t){
        .kind = LEGACY_QUERY,
        .query = must_copy(text),
        .timeout = asked > 0 ? asked
                             : to_seconds(browses ? settings->burp.browse_timeout
                                                  : settings->burp.timeout),
        .max_age = afresh ? 0 : to_seconds(settings->gateway.max_age),
    };
}

legacy_request_t legacy_parse(bytes_t body, const settings_t *settings)
{
    if (body.size == 0 || bytes_are(body, "RE"))
        return (legacy_request_t){.kind = LEGACY_PROBE};
    json_t *json = json_parse(body);
    const json_t *query = json_get(json, "query");
    legacy_request_t request;
    if (!json || json->type != JSON_OBJECT)
        request = bad("the request is not a JSON object");
    else if (!is_password(json_get(json, "password"), settings->global.password))
        request = (legacy_request_t){.kind = LEGACY_WRONG_PASSWORD};
    else if (query && query->type == JSON_STRING)
        request = parse_query(json, query->value, settings);
    else
        request = parse_function(json_text(json, "func"), settings);
    json_destroy(&json);
    return request;
}

/* Returns the size of the body as UTF-8, and writes that to `out` unless it is NULL. */
static size_t copy_as_utf8(bytes_t body, char *out)
{
    size_t size = 0;
    while (body.size) {
        size_t span = text_utf8_span(body);
        bytes_t part = span ? (bytes_t){body.data, span} : bytes_of(REPLACEMENT_CHARACTER);
        if (out)
            memcpy(out + size, part.data, part.size);
        size += part.size;
        body = bytes_after(body, MAX(span, 1));
    }
    return size;
}

/* One buffer, since Burp-UI expects the whole header from one read. */
static bytes_t frame(const char code[static 2], bytes_t body)
{
    size_t size = copy_as_utf8(body, NULL);
    char *reply = malloc(HEADER_SIZE + size);
    if (!reply)
        return (bytes_t){0};
    uint64_t length = htobe64(size);
    memcpy(mempcpy(reply, code, 2), &length, sizeof length);
    if (size == body.size)
        memcpy(reply + HEADER_SIZE, body.data, size);
    else
        copy_as_utf8(body, reply + HEADER_SIZE);
    return (bytes_t){reply, HEADER_SIZE + size};
}

bytes_t legacy_error(const char *text)
{
    char *body = must_format("burpmq: %s", text);
    bytes_t reply = frame("ER", bytes_of(body));
    free(body);
    return reply;
}

static bytes_t refusal(void)
{
    return (bytes_t){must_copy(bytes_of("KO")), 2};
}

static bytes_t data_of(const burpmq_reply_t *answer)
{
    return (bytes_t){burpmq_reply_data(answer), burpmq_reply_size(answer)};
}

static bytes_t reply_with_versions(legacy_kind_t kind, const burpmq_reply_t *answer)
{
    bool alive = burpmq_reply_status(answer) == BURPMQ_OK;
    if (!alive && kind != LEGACY_STATISTICS)
        return legacy_error(burpmq_reply_message(answer));
    json_t *versions = json_parse(data_of(answer));
    const char *client = json_text(versions, "client"), *server = json_text(versions, "server");
    char *body =
        kind == LEGACY_STATISTICS
            ? must_format("{\"alive\":%s,\"server_version\":\"%s\",\"client_version\":\"%s\"}",
                          alive ? "true" : "false", server, client)
            : must_format("%s", kind == LEGACY_CLIENT_VERSION ? client : server);
    bytes_t reply = frame("OK", bytes_of(body));
    free(body);
    json_destroy(&versions);
    return reply;
}

/* KO stands for burp's own warnings alone, so that an outage never looks like an empty list. */
static bytes_t reply_to_query(const burpmq_reply_t *answer)
{
    burpmq_status_t status = burpmq_reply_status(answer);
    if (status == BURPMQ_NOT_FOUND || status == BURPMQ_BAD_QUERY)
        return refusal();
    if (status != BURPMQ_OK)
        return legacy_error(burpmq_reply_message(answer));
    bytes_t reply = frame("OK", data_of(answer));
    return reply.size ? reply : legacy_error("the gateway has no memory for the reply");
}

bytes_t legacy_reply(const legacy_request_t *request, const burpmq_reply_t *answer)
{
    switch (request->kind) {
    case LEGACY_PROBE:
        return (bytes_t){0};
    case LEGACY_WRONG_PASSWORD:
        return refusal();
    case LEGACY_BAD:
        return legacy_error(request->fault);
    case LEGACY_QUERY:
        return reply_to_query(answer);
    case LEGACY_MONITOR_VERSION:
        return frame("OK", bytes_of(BURPMQ_VERSION));
    case LEGACY_BATCH_LIST_SUPPORTED:
        return frame("OK", bytes_of("true"));
    default:
        return reply_with_versions(request->kind, answer);
    }
}
