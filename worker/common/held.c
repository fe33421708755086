#include "worker/common/held.h"

#include <inttypes.h>

bool held_has_room(const context_t *context, size_t size)
{
    return context->metrics.held_bytes + size <= (uint64_t)context->settings->worker.max_held;
}

blob_t *held_acquire(context_t *context, blob_t *blob)
{
    if (blob->holders++ == 0)
        context->metrics.held_bytes += blob->size;
    return blob_share(blob);
}

void held_release(context_t *context, blob_t **blob)
{
    if (*blob && --(*blob)->holders == 0)
        context->metrics.held_bytes -= (*blob)->size;
    blob_release(blob);
}

bool held_append(context_t *context, blob_t *blob, bytes_t bytes)
{
    if (!blob_append(blob, bytes))
        return false;
    context->metrics.held_bytes += bytes.size;
    return true;
}

problem_t held_explain(const context_t *context)
{
    problem_t problem;
    problem_set(&problem, "large replies fill the worker's max_held of %" PRId64 " bytes",
                context->settings->worker.max_held);
    return problem;
}
