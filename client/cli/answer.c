#include "client/cli/answer.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "client/cli/scan.h"

/* Unlike query_format, this accepts parts that the user typed and that have not been checked. */
static char *spell(const query_t *query)
{
    bytes_t client = query->client, path = query->path;
    if (query->kind <= QUERY_CLIENT)
        return must_format("c:%.*s", BYTES_ARGS(client));
    if (query->kind == QUERY_LOG)
        return must_format("c:%.*s:b:%" PRIu32 ":l:%.*s", BYTES_ARGS(client), query->backup,
                           BYTES_ARGS(query->log));
    if (query->kind == QUERY_DIRECTORY) /* the slash keeps a final newline from being dropped */
        return must_format("c:%.*s:b:%" PRIu32 ":p:%.*s%s", BYTES_ARGS(client), query->backup,
                           BYTES_ARGS(path), bytes_hold(path, '\n') ? "/" : "");
    return must_format("c:%.*s:b:%" PRIu32 "%s", BYTES_ARGS(client), query->backup,
                       query->kind == QUERY_FILES ? ":p:*" : "");
}

static bool check_parts(const query_t *query, problem_t *problem)
{
    bytes_t client = query->client;
    if (query->kind != QUERY_CLIENTS && client.size == 0)
        return FAIL(problem, "a client's name cannot be empty");
    if (bytes_hold(client, ':') || bytes_hold(client, '\n'))
        return FAIL(problem, "burp cannot be asked about \"%.*s\": the name holds a %s",
                    BYTES_ARGS(client), bytes_hold(client, ':') ? "colon" : "newline");
    if (bytes_hold(query->log, '\n'))
        return FAIL(problem, "a log's name cannot hold a newline");
    return !bytes_start_with(query->path, "*") ||
           FAIL(problem, "burp has no patterns: a path starts with / or with a drive, such as C:");
}

uint64_t must_be_submitted(uint64_t id)
{
    if (!id)
        out_of_memory();
    return id;
}

bool answer_check_query(const query_t *query, failure_t *failure)
{
    char *text = spell(query);
    bool valid = check_parts(query, &failure->problem) &&
                 query_parse(&(query_t){0}, bytes_of(text), &failure->problem);
    free(text);
    failure->status = valid ? BURPMQ_OK : BURPMQ_BAD_QUERY;
    return valid;
}

/* NULL if the query is refused, and *answer then says why. */
static burpmq_reply_t *ask(answer_t *answer, burpmq_t *mq, const query_t *query)
{
    answer_clear(answer);
    if (!answer_check_query(query, &answer->failure))
        return NULL;
    char *text = spell(query);
    burpmq_reply_t *reply = must(burpmq_query(mq, text));
    free(text);
    return reply;
}

static bytes_t data_of(const burpmq_reply_t *reply)
{
    return (bytes_t){burpmq_reply_data(reply), burpmq_reply_size(reply)};
}

static void take_parsing(answer_t *answer, burpmq_reply_t *reply, bytes_t text)
{
    answer->reply = reply;
    answer->failure.status = burpmq_reply_status(reply);
    problem_set(&answer->failure.problem, "%s", burpmq_reply_message(reply));
    if (answer->failure.status == BURPMQ_OK && !(answer->json = json_parse(text)))
        answer->failure = (failure_t){BURPMQ_BURP_ERROR, {"the reply is not JSON"}};
}

void answer_take(answer_t *answer, burpmq_reply_t *reply)
{
    take_parsing(answer, reply, data_of(reply));
}

burpmq_reply_t *answer_receive(burpmq_t *mq, nanos_t until)
{
    return burpmq_receive(mq, until == NEVER ? -1 : (int)to_milliseconds(until - clock_now()));
}

bool answer_call(answer_t *answer, burpmq_t *mq, const char *method, const char *client,
                 const char *params)
{
    answer_clear(answer);
    if (answer_check_query(&(query_t){QUERY_CLIENT, bytes_of(client)}, &answer->failure))
        answer_take(answer, burpmq_call(mq, method, client, params));
    return answer->json != NULL;
}

bool answer_get(answer_t *answer, burpmq_t *mq, const query_t *query)
{
    burpmq_reply_t *reply = ask(answer, mq, query);
    if (reply)
        answer_take(answer, reply);
    return answer->json != NULL;
}

bool answer_get_list(answer_t *answer, burpmq_t *mq, const query_t *query)
{
    burpmq_reply_t *reply = ask(answer, mq, query);
    if (!reply)
        return false;
    bytes_t text = data_of(reply);
    bytes_t list =
        scan_find_list(text, query->kind == QUERY_LOG ? query->log : bytes_of("entries"));
    if (list.size) {
        answer->list = list;
        answer->envelope =
            must_format("%.*s[]%s", (int)(list.data - text.data), text.data, list.data + list.size);
        text = bytes_of(answer->envelope);
    }
    take_parsing(answer, reply, text);
    return answer->json != NULL;
}

void answer_clear(answer_t *answer)
{
    json_destroy(&answer->json);
    burpmq_reply_destroy(&answer->reply);
    free(answer->envelope);
    *answer = (answer_t){0};
}

const json_t *answer_client(const answer_t *answer)
{
    return json_first(json_get(answer->json, "clients"));
}

const json_t *answer_backup(const answer_t *answer)
{
    return json_first(json_get(answer_client(answer), "backups"));
}

int64_t answer_figure(const json_t *object, const char *key)
{
    const json_t *member = json_get(object, key);
    return member && member->type == JSON_NUMBER ? MAX(json_integer(object, key), -1) : -1;
}
