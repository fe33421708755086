/* Keeps the list of clients, `c:`, current and never going backwards.
 *
 * Each child has its own view, which burp renews only after a second with no input. Under load
 * that second never comes, so:
 *
 *  - One child, the lister, answers every `c:`. One view only moves forwards.
 *  - When its view grows old, another child is rested and takes over. Where there is none, the
 *    lister itself rests, but only once somebody wants the list.
 *  - A new lister's first list is compared with the last. A row that differs is reread with `c:X`,
 *    and a child that may have missed a new or removed client rests first.
 *  - Running backups feed every child with counters, and resting is useless. The lister then
 *    rereads every row with `c:X` instead, starting as soon as it sees one.
 *
 * The lister never browses, so it is also the child that is kept free for small queries.
 * The roster reads no clock and touches no socket. */
#pragma once

#include "proto/query.h"
#include "worker/seat.h"

typedef struct roster roster_t;

roster_t *roster_new(seats_t *seats);
void roster_destroy(roster_t **roster);

/* Chooses the lister, and who rests. Call it before handing out jobs. */
void roster_tend(roster_t *roster, nanos_t now);

/* NULL if no child can be. */
seat_t *roster_lister(const roster_t *roster);

/* Whether the lister's answer to `c:` would be current enough. */
bool roster_may_list(const roster_t *roster, nanos_t now);

/* A caller waits for the list, or has asked for a client that is not on it. */
void roster_want(roster_t *roster, nanos_t now);

/* A query that the lister should run for the roster's own sake. It lasts until the next call. */
MUST_CHECK bool roster_next_chore(roster_t *roster, query_t *query, nanos_t now);

/* Whether this reply to `c:` may be shown. If not, ask again when roster_may_list allows. */
bool roster_accept(roster_t *roster, seat_t *seat, blob_t *reply, nanos_t now);

/* The child has not found `client`. True if that is so; if the child is only behind, it is made
 * to catch up, and another should be asked. */
MUST_CHECK bool roster_confirm_absence(roster_t *roster, seat_t *seat, bytes_t client, nanos_t now);
