/* The bytes of replies that one client has been sent and has not yet acknowledged, by worker.
 * A client gives credit for its connection as a whole, and this divides it among the workers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t worker;
    uint64_t bytes;
} unacked_t;

/* All zeroes is empty. It has an entry, perhaps of 0 bytes, for each worker that was used. */
typedef struct {
    unacked_t *unacked;
    size_t count;
    size_t turn;
} credit_t;

void credit_clear(credit_t *credit);
void credit_charge(credit_t *credit, uint64_t worker, uint64_t bytes);

/* Takes one worker's share out of *bytes, and returns it. Workers are served in turn. A share of
 * 0 bytes means that *bytes is used up, or that everything has been acknowledged. */
unacked_t credit_share(credit_t *credit, uint64_t *bytes);

/* Removes a worker that has gone. The client will still acknowledge that worker's bytes, which
 * gives the other workers their credit a little early. That does no harm. */
void credit_forget(credit_t *credit, uint64_t worker);
