#include "worker/common/producer.h"

#include "base/runtime/alloc.h"

typedef struct {
    producer_t base;
    bytes_t rest;
} blob_producer_t;

bool producer_copy(bytes_t *rest, blob_t *out, size_t limit)
{
    size_t size = MIN(rest->size, limit - MIN(limit, out->size));
    blob_add(out, (bytes_t){rest->data, size});
    *rest = bytes_after(*rest, size);
    return rest->size == 0;
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    base->finished = producer_copy(&((blob_producer_t *)base)->rest, out, limit);
    return STATUS_OK;
}

producer_t *producer_of_blob(blob_t *blob)
{
    blob_producer_t *producer = NEW(blob_producer_t);
    producer->base =
        (producer_t){produce, .source = blob_share(blob), .size = blob->size, .is_verbatim = true};
    producer->rest = blob_bytes(blob);
    return &producer->base;
}

void producer_destroy(producer_t **producer)
{
    if (!*producer)
        return;
    waitlist_leave(&(*producer)->more);
    if ((*producer)->destroy)
        (*producer)->destroy(*producer);
    blob_release(&(*producer)->source);
    free(*producer);
    *producer = NULL;
}
