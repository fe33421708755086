#include "worker/methods/methods.h"

static bool hold(void *request)
{
    return request_hold(request);
}

void method_look_up(request_t *request, lookup_t *lookup, lookup_spec_t spec, nanos_t now)
{
    spec.not_before = request->not_before;
    spec.flow = request->flow;
    spec.priority = request->priority;
    spec.withdraws = hold;
    spec.arg = request;
    lookup_start(lookup, &request->backend->sources, &spec, now);
}

const char *method_explain_lookup(const request_t *request, const lookup_t *lookup)
{
    if (lookup_stage(lookup) == LOOKUP_AT_BURP)
        return "while burp was working on the query";
    if (!pool_versions(request->backend->pool))
        return WARMING_UP;
    if (lookup_stage(lookup) == LOOKUP_INDEXING)
        return "before the backup's files had been indexed";
    return "in the queue, with every child busy. A larger pool may help";
}

void method_answer(request_t *request, printout_t *reply, nanos_t asked_at, nanos_t now)
{
    blob_t *blob = blob_new();
    printout_close(reply, blob);
    request_answer(request, producer_of_blob(blob), asked_at, now);
    blob_release(&blob);
}
