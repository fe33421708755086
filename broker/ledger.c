#include "broker/ledger.h"

#include "base/runtime/alloc.h"

void ledger_clear(ledger_t *ledger)
{
    free(ledger->debts);
    *ledger = (ledger_t){0};
}

static debt_t *find(const ledger_t *ledger, uint64_t worker)
{
    for (size_t i = 0; i < ledger->count; i++)
        if (ledger->debts[i].worker == worker)
            return &ledger->debts[i];
    return NULL;
}

void ledger_owe(ledger_t *ledger, uint64_t worker, uint64_t bytes)
{
    debt_t *debt = find(ledger, worker);
    if (debt) {
        debt->bytes += bytes;
        return;
    }
    ledger->debts = must_grow(ledger->debts, ledger->count, sizeof *debt);
    ledger->debts[ledger->count++] = (debt_t){worker, bytes};
}

debt_t ledger_pay(ledger_t *ledger, uint64_t *credit)
{
    for (size_t i = 0; i < ledger->count && *credit; i++) {
        debt_t *debt = &ledger->debts[ledger->turn++ % ledger->count];
        uint64_t bytes = MIN(debt->bytes, *credit);
        debt->bytes -= bytes;
        *credit -= bytes;
        if (bytes)
            return (debt_t){debt->worker, bytes};
    }
    return (debt_t){0};
}

void ledger_forget(ledger_t *ledger, uint64_t worker)
{
    debt_t *debt = find(ledger, worker);
    if (debt)
        *debt = ledger->debts[--ledger->count];
}
