/* versions: burp's versions, and the name that the worker logs in with, as a child has told them.
 */
#include "base/runtime/text.h"
#include "worker/methods/methods.h"
#include "worker/methods/params.h"

static void answer(request_t *request, const versions_t *versions, nanos_t now)
{
    printout_t reply;
    FILE *out = printout_open(&reply);
    fprintf(out, "{\"client\":\"%s\",\"server\":\"%s\"", versions->client, versions->server);
    if (*versions->cname && request_may_see(request, bytes_of(versions->cname))) {
        fputs(",\"cname\":", out);
        text_write_json(out, bytes_of(versions->cname));
    }
    putc('}', out);
    request->backend->sources.context->metrics.memory_hits++;
    method_answer(request, &reply, now, now);
}

static void on_child(void *arg, status_t status, const char *text, nanos_t now)
{
    request_t *request = arg;
    if (status == STATUS_OK)
        answer(request, pool_versions(request->backend->pool), now);
    else
        request_fail(request, status, text, now);
}

static void start(request_t *request, nanos_t now)
{
    problem_t problem;
    const versions_t *versions = pool_versions(request->backend->pool);
    if (!params_check_none(request->params, &problem)) {
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
    } else if (versions) {
        answer(request, versions, now);
    } else {
        wakeup_t *wakeup = request->data;
        *wakeup = (wakeup_t){on_child, request};
        pool_await_child(request->backend->pool, wakeup);
    }
}

static void stop(request_t *request)
{
    waitlist_leave(request->data);
}

static const char *explain_delay(const request_t *request)
{
    return WARMING_UP;
}

const handler_t method_versions = {sizeof(wakeup_t), start, stop, explain_delay};
