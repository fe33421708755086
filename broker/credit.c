#include "broker/credit.h"

#include "base/runtime/alloc.h"

void credit_clear(credit_t *credit)
{
    free(credit->unacked);
    *credit = (credit_t){0};
}

static unacked_t *find(const credit_t *credit, uint64_t worker)
{
    for (size_t i = 0; i < credit->count; i++)
        if (credit->unacked[i].worker == worker)
            return &credit->unacked[i];
    return NULL;
}

void credit_charge(credit_t *credit, uint64_t worker, uint64_t bytes)
{
    unacked_t *unacked = find(credit, worker);
    if (unacked) {
        unacked->bytes += bytes;
        return;
    }
    credit->unacked = must_grow(credit->unacked, credit->count, sizeof *unacked);
    credit->unacked[credit->count++] = (unacked_t){worker, bytes};
}

unacked_t credit_share(credit_t *credit, uint64_t *bytes)
{
    for (size_t i = 0; i < credit->count && *bytes; i++) {
        unacked_t *unacked = &credit->unacked[credit->turn++ % credit->count];
        uint64_t share = MIN(unacked->bytes, *bytes);
        unacked->bytes -= share;
        *bytes -= share;
        if (share)
            return (unacked_t){unacked->worker, share};
    }
    return (unacked_t){0};
}

void credit_forget(credit_t *credit, uint64_t worker)
{
    unacked_t *unacked = find(credit, worker);
    if (unacked)
        *unacked = credit->unacked[--credit->count];
}
