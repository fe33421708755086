/* What the service's two halves share. service.c takes requests in and ends those that burp is not
 * needed for; dispatch.c gives children their jobs, and deals with what comes of them. */
#pragma once

#include "worker/pool.h"
#include "worker/recall.h"
#include "worker/roster.h"
#include "worker/service.h"
#include "worker/topic.h"

#define NEWLINE_REFUSAL "burp cannot be asked for a path that holds a newline"

enum { HAZARDS_MAX = 64 };

struct service {
    const settings_t *settings;
    books_t books;
    TAILQ_HEAD(, caller) callers;
    queue_t *queue;
    topics_t *topics;
    memory_t *memory;
    indexer_t *indexer;
    recall_t *recall;
    pool_t *pool;
    roster_t *roster;
    bool chores_turn;      /* the lister takes chores and requests by turns */
    nanos_t next_deadline; /* none is earlier */

    /* Backups whose logs have killed a child. They are kept away from the last one. */
    uint64_t hazards[HAZARDS_MAX];
    size_t hazard_count;
};

/* Finds a loose request its place: it is answered, failed, held back, covered or queued. `again`
 * puts it ahead of its caller's others. Returns whether it is queued; if not, it may be gone. */
bool service_place(service_t *service, request_t *request, bool again, nanos_t now);

void service_fail(service_t *service, request_t *request, status_t status, const char *text,
                  nanos_t now);
lane_t service_lane(const service_t *service, const query_t *query);

pool_handler_fn dispatch_on_child;

/* Gives up on a job, or offers its requests to other children, if it has taken too long. */
void dispatch_check_job(service_t *service, seat_t *seat, nanos_t now);

/* Ends the seat's job, if it has one, without a reply. */
void dispatch_drop_job(service_t *service, seat_t *seat, nanos_t now);

/* The bytes of the replies that are being read from burp, or wait for their readers. */
size_t dispatch_bytes_held(const service_t *service);
