/* query: burp's own reply to one of its queries. */
#include "worker/methods/methods.h"

/* Replaces the list of clients, which all keys share, by one with the rows that this key may see.
 */
static void answer_within_limit(request_t *request, producer_t *list, nanos_t asked_at, nanos_t now)
{
    blob_t *whole = blob_new();
    bool is_whole = list->produce(list, whole, SIZE_MAX, &(problem_t){0}) == STATUS_OK;
    producer_destroy(&list);
    json_t *json = is_whole ? json_parse(blob_bytes(whole)) : NULL;
    if (json) {
        printout_t reply;
        fputs("{\"clients\":[", printout_open(&reply));
        const char *comma = "";
        JSON_FOREACH(row, json_get(json, "clients")) {
            if (request_may_see(request, bytes_of(json_text(row, "name")))) {
                fprintf(reply.out, "%s%.*s", comma, BYTES_ARGS(row->span));
                comma = ",";
            }
        }
        fputs("]}", reply.out);
        method_answer(request, &reply, asked_at, now);
    } else {
        request_fail(request, STATUS_BURP_ERROR, "burp's list of clients cannot be read", now);
    }
    json_destroy(&json);
    blob_release(&whole);
}

static void on_found(void *arg, const lookup_result_t *result, nanos_t now)
{
    request_t *request = arg;
    if (result->status != STATUS_OK)
        request_fail(request, result->status, result->text, now);
    else if (request->query.kind == QUERY_CLIENTS && request->client_limit.size)
        answer_within_limit(request, result->reply, result->asked_at, now);
    else
        request_answer(request, result->reply, result->asked_at, now);
}

static void start(request_t *request, nanos_t now)
{
    method_look_up(request, request->data, (lookup_spec_t){request->query, .done = on_found}, now);
}

static void stop(request_t *request)
{
    lookup_cancel(request->data);
}

static const char *explain_delay(const request_t *request)
{
    return method_explain_lookup(request, request->data);
}

const handler_t method_query = {sizeof(lookup_t), start, stop, explain_delay};
