#include "broker/worker.h"

#include "base/runtime/alloc.h"

worker_t *worker_new(connection_t *connection, const message_t *hello, nanos_t now)
{
    bool takes_calls = bytes_list_has(hello->features, bytes_of(FEATURE_CALL));
    worker_t *worker = connection->worker = NEW(worker_t);
    worker->connection = connection;
    worker->methods = must_copy(takes_calls ? hello->methods : bytes_of(""));
    worker->obeys_limits = bytes_list_has(hello->features, bytes_of(FEATURE_LIMIT));
    worker->instance = hello->instance;
    worker->ready = hello->ready;
    /* Release 0.1.0 sends no ready_since. Its start time is the best guess that brokers share. */
    worker->ready_since = hello->ready_since ? hello->ready_since : hello->instance;
    worker->leaving_since = NEVER;
    worker_heard(worker, now);
    return worker;
}

void worker_destroy(worker_t **worker)
{
    if (!*worker)
        return;
    json_destroy(&(*worker)->metrics);
    free((*worker)->problem);
    free((*worker)->methods);
    free(*worker);
    *worker = NULL;
}

void worker_heard(worker_t *worker, nanos_t now)
{
    worker->heard_at = now;
    heartbeat_heard(&worker->heartbeat, now);
}

bool worker_update(worker_t *worker, const message_t *report)
{
    bool turned = !worker->ready != !report->ready;
    worker->ready = report->ready;
    if (report->ready_since)
        worker->ready_since = report->ready_since;
    else if (turned)
        worker->ready_since = clock_wall_microseconds();

    worker->round = MAX(worker->round, report->id);
    free(worker->problem);
    worker->problem = report->text.size ? must_copy(report->text) : NULL;
    json_destroy(&worker->metrics);
    worker->metrics = report->payload.size ? json_parse(report->payload) : NULL;
    return turned;
}

bool worker_understands(const worker_t *worker, const message_t *request)
{
    if (request->limit.size && !worker->obeys_limits)
        return false;
    return request->type != MESSAGE_CALL ||
           bytes_list_has(bytes_of(worker->methods), request->method);
}
