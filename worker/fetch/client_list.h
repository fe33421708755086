/* Keeps the list of clients, `c:`, current and never going backwards.
 *
 * Each child has its own view, which burp renews only after a second with no input. Under load
 * that second never comes, so:
 *
 *  - One child, the primary, answers every `c:`. One view only moves forwards.
 *  - When its view grows old, another child is rested and takes over. Where there is none, the
 *    primary itself rests, but only once somebody wants the list.
 *  - A new primary's first list is compared with the last. A row that differs is reread with `c:X`,
 *    and a child that may have missed a new or removed client rests first.
 *  - Running backups feed every child with counters, and resting is useless. The primary then
 *    rereads every row with `c:X` instead, starting as soon as it sees one.
 *
 * The primary never browses, so it is also the child that is kept free for small queries.
 * The client_list reads no clock and touches no socket. */
#pragma once

#include "proto/query.h"
#include "worker/seat.h"

typedef struct client_list client_list_t;

client_list_t *client_list_new(seats_t *seats);
void client_list_destroy(client_list_t **client_list);

/* Chooses the primary, and who rests. Call it before handing out attempts. */
void client_list_tick(client_list_t *client_list, nanos_t now);

/* NULL if no child can be. */
seat_t *client_list_primary(const client_list_t *client_list);

/* Whether the primary's answer to `c:` would be current enough. */
bool client_list_may_list(const client_list_t *client_list, nanos_t now);

/* A caller waits for the list, or has asked for a client that is not on it. */
void client_list_want(client_list_t *client_list, nanos_t now);

/* A query that the primary should run for the client_list's own sake. It lasts until the next call.
 */
MUST_CHECK bool client_list_next_reread(client_list_t *client_list, query_t *query, nanos_t now);

/* Whether this reply to `c:` may be shown. If not, ask again when client_list_may_list allows. */
bool client_list_accept(client_list_t *client_list, seat_t *seat, blob_t *reply, nanos_t now);

/* The child has not found `client`. True if that is so; if the child is only behind, it is made
 * to catch up, and another should be asked. */
MUST_CHECK bool client_list_confirm_absence(client_list_t *client_list, seat_t *seat,
                                            bytes_t client, nanos_t now);
