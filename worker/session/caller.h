/* One client's connection, as the worker sees it: its requests, and how much it may be sent.
 *
 * A caller may be sent max_unread bytes ahead of its credit. The broker has to hold those for a
 * caller that doesn't read, so beyond their first CREDIT_STEP bytes, all the callers of one link
 * share a limit. */
#pragma once

#include "proto/message.h"
#include "proto/query.h"
#include "worker/common/context.h"
#include "worker/fetch/queue.h"

typedef struct caller caller_t;
typedef TAILQ_HEAD(, request) request_list_t;

/* How messages reach the broker. */
typedef struct {
    void (*send)(void *arg, const message_t *message);
    bool (*has_room)(void *arg); /* for another chunk */
    void *arg;
} transport_t;

/* What the callers of one link share. */
typedef struct {
    context_t *context;
    transport_t transport;
    TAILQ_HEAD(, caller) awake; /* those that may have work to do, in the order of their turns */
    uint64_t borrowed;          /* their unacknowledged bytes beyond CREDIT_STEP each */
} callers_t;

/* Requests are grouped by the size that their replies tend to have, so that small ones never wait
 * for large ones. The first groups are the kinds of query. */
enum { GROUP_CALL = QUERY_FILES + 1, GROUP_STREAM, GROUP_COUNT };

/* So many replies of one group are sent side by side. */
enum { BACKLOG_MAX = 8 };

/* One group of a caller's requests. */
typedef struct {
    request_list_t sending;
    size_t count;        /* of those */
    size_t bytes;        /* of their replies */
    request_list_t held; /* they start once the caller has read more */
} backlog_t;

struct caller {
    uint64_t id;
    callers_t *all;
    request_list_t requests;
    size_t request_bytes;
    backlog_t backlogs[GROUP_COUNT];
    size_t turn; /* the group that was sent a chunk last */
    uint64_t unacked;
    flow_t flow;
    bool is_awake;
    TAILQ_ENTRY(caller) in_awake;
};

caller_t *caller_new(callers_t *all, uint64_t id);

/* It must have no requests left. */
void caller_destroy(caller_t **caller);

/* Gives it a turn, after those that are already awake. */
void caller_wake(caller_t *caller);

/* Removes and returns the caller whose turn it is, or NULL. */
caller_t *callers_next(callers_t *all);

void caller_send(caller_t *caller, const message_t *message);
void caller_credit(caller_t *caller, uint64_t bytes);

/* The payload bytes that it may be sent now. */
size_t caller_window(const caller_t *caller);

/* The part of max_held after which one caller's replies have to wait. */
size_t caller_share(const caller_t *caller);

/* Whether the caller has read enough of its replies for another request of this group to start. */
bool caller_has_room(const caller_t *caller, size_t group);
