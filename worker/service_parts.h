/* What the service's two halves share. service.c takes requests in and ends those that burp is not
 * needed for; dispatch.c gives children their attempts, and deals with what comes of them. */
#pragma once

#include "worker/burp/pool.h"
#include "worker/cache/cache.h"
#include "worker/fetch/client_list.h"
#include "worker/fetch/fetch.h"
#include "worker/service.h"

#define NEWLINE_REFUSAL "burp cannot be asked for a path that holds a newline"

enum { QUARANTINED_MAX = 64 };

struct service {
    const settings_t *settings;
    books_t books;
    TAILQ_HEAD(, caller) callers;
    queue_t *queue;
    fetches_t *fetches;
    lru_t *memory;
    indexer_t *indexer;
    cache_t *cache;
    pool_t *pool;
    client_list_t *client_list;
    bool rereads_turn;     /* the primary takes rereads and requests by turns */
    nanos_t next_deadline; /* none is earlier */

    /* Backups whose logs have killed a child. They are kept away from the last one. */
    uint64_t quarantined[QUARANTINED_MAX];
    size_t quarantine_count;
};

/* Finds a loose request its place: it is answered, failed, held back, covered or queued. `again`
 * puts it ahead of its caller's others. Returns whether it is queued; if not, it may be gone. */
bool service_place(service_t *service, request_t *request, bool again, nanos_t now);

void service_fail(service_t *service, request_t *request, status_t status, const char *text,
                  nanos_t now);
lane_t service_lane(const service_t *service, const query_t *query);

pool_handler_fn dispatch_on_child;

/* Gives up on a attempt, or offers its requests to other children, if it has taken too long. */
void dispatch_check_attempt(service_t *service, seat_t *seat, nanos_t now);

/* Ends the seat's attempt, if it has one, without a reply. */
void dispatch_drop_attempt(service_t *service, seat_t *seat, nanos_t now);

/* The bytes of the replies that are being read from burp, or wait for their readers. */
size_t dispatch_bytes_held(const service_t *service);
