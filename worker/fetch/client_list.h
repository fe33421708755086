/* Keeps the list of burp clients, `c:`, current, and keeps it from going backwards.
 *
 * Each child has its own view of the clients. burp rescans them only after a second without input,
 * and under load that second never comes. So:
 *
 *  - One child, the primary, answers every `c:`. A single view only moves forwards.
 *  - When the primary's view grows old, another child rests (gets no queries) until it has
 *    rescanned, and then takes over. An only child rests itself, but only once somebody wants `c:`.
 *  - A new primary's first list is compared with the last one. Each row that differs is reread with
 *    `c:X`. A child that may have missed a new or removed client rests before it answers.
 *    If it would still undo that change, it is replaced.
 *  - While a backup runs, its counters are input to every child, so a rest may be in vain. The
 *    primary then sweeps every row with `c:X`. It also does so at other times, but slowly.
 *  - A child that shows the backups of a client that the list lacks becomes the primary at once.
 *
 * The primary never browses, so it is also the child that stays free for small queries. */
#pragma once

#include "base/runtime/json.h"
#include "worker/burp/pool.h"
#include "worker/fetch/fetch.h"
#include "worker/fetch/pace.h"

typedef struct client_list client_list_t;

client_list_t *client_list_new(pool_t *pool, fetcher_t *fetcher);
void client_list_destroy(client_list_t **list);

typedef struct {
    /* burp has given its list. `news` is that list, or NULL if it is the same as the last one
     * taken. Returns whether it has taken it. */
    bool (*listed)(void *arg, const json_t *news, nanos_t asked_at, nanos_t now);

    /* burp has answered a `c:X`. */
    void (*reread)(void *arg, bytes_t burp_client, const fetch_result_t *result, nanos_t now);

    /* A poll is due. */
    void (*beat)(void *arg, nanos_t now);
    void *arg;
} list_observer_t;

/* Set it before the first update. */
void client_list_set_observer(client_list_t *list, list_observer_t observer);

/* That of the last list. The pointer stays valid. */
const pace_t *client_list_pace(const client_list_t *list);

/* A child has become ready. */
void client_list_add_child(client_list_t *list, const child_t *child);

/* Chooses the primary and the children that rest, and fetches what the list needs. Call it before
 * handing out attempts. */
void client_list_update(client_list_t *list, nanos_t now);

/* As of the last update. NULL if no child can be the primary. */
child_t *client_list_primary(const client_list_t *list);
bool client_list_is_resting(const client_list_t *list, const child_t *child);

/* Whether the primary's answer to `c:` would be current enough. */
bool client_list_is_current(const client_list_t *list, nanos_t now);

/* A caller waits for the list, or has asked for a client that is not on it. */
void client_list_want(client_list_t *list, nanos_t now);

/* Whether this reply to `c:` may be shown. If not, ask again once the list is current. */
bool client_list_accept(client_list_t *list, child_t *child, blob_t *reply, nanos_t now);

/* The child has answered `c:X` about `burp_client`, which the list may lack. */
void client_list_notice_client(client_list_t *list, const child_t *child, bytes_t burp_client,
                               bytes_t reply);

/* The child has not found `burp_client`. Returns true if there is indeed no such client. If only
 * this child's view is out of date, it is made to rescan, and another child should be asked. */
MUST_CHECK bool client_list_confirm_absence(client_list_t *list, child_t *child,
                                            bytes_t burp_client, nanos_t now);
