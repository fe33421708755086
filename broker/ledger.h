/* The bytes of replies that one client has been sent and has not yet given credit for, by worker.
 * The client credits its connection as a whole, and the ledger shares that out. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t worker;
    uint64_t bytes;
} debt_t;

/* All zeroes is an empty ledger. It has a debt, perhaps of nothing, for each worker used. */
typedef struct {
    debt_t *debts;
    size_t count;
    size_t turn;
} ledger_t;

void ledger_clear(ledger_t *ledger);
void ledger_owe(ledger_t *ledger, uint64_t worker, uint64_t bytes);

/* Spends some of *credit on one worker, each in its turn, and returns that payment.
 * A payment of no bytes means that the credit is spent, or that nothing is owed. */
debt_t ledger_pay(ledger_t *ledger, uint64_t *credit);

/* Removes a worker that has gone. What it was owed will still be credited, and then pays others
 * early, which does no harm. */
void ledger_forget(ledger_t *ledger, uint64_t worker);
