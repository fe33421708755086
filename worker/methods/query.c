/* query: burp's own reply to one of its queries. */
#include "worker/methods/methods.h"

static void on_found(void *request, const lookup_result_t *result, nanos_t now)
{
    if (result->status == STATUS_OK)
        request_answer(request, result->reply, result->asked_at, now);
    else
        request_fail(request, result->status, result->text, now);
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
