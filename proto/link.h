/* A connection to one broker, as clients and workers make it: dialled, greeted and watched.
 *
 * Each attempt has a socket of its own, and libzmq never redials. So nothing that was queued for
 * one connection is delivered on the next, and the owner hears of every loss. */
#pragma once

#include "proto/credentials.h"
#include "proto/wire.h"

typedef struct link link_t;

typedef enum {
    LINK_DOWN,
    LINK_DIALLING,
    LINK_UP,
    LINK_LEAVING, /* the broker finishes what it has, and wants no more */
} link_state_t;

typedef enum {
    LINK_QUIET,
    LINK_WELCOMED, /* the incoming holds the broker's welcome */
    LINK_MESSAGE,  /* the incoming holds any other message */
    LINK_LOST,     /* the connection or the attempt is over: see link_failure */
} link_event_t;

/* Told of the link's two sockets when they are made, and of two NULLs before they are closed.
 * Call link_read when either is readable. */
typedef void link_watch_fn(void *arg, void *socket, void *monitor);

/* The credentials must outlive the link. NULL without memory. */
MUST_CHECK link_t *link_new(void *context, const credentials_t *credentials, size_t broker,
                            link_watch_fn *watch, void *arg);
void link_destroy(link_t **link);

link_state_t link_state(const link_t *link);
const char *link_endpoint(const link_t *link);

/* Why it was last lost. The status is denied, busy, unsupported or unavailable. */
status_t link_failure(const link_t *link, const char **text);

/* Starts an attempt. If even that fails, the link stays down and says why. While a host's name is
 * being looked up there are no sockets yet, and it is link_check that goes on. */
void link_dial(link_t *link, const message_t *hello, nanos_t now);

/* Does nothing while the link is down. */
void link_send(link_t *link, const message_t *message);

/* After LINK_WELCOMED and LINK_MESSAGE, close the incoming. */
MUST_CHECK link_event_t link_read(link_t *link, incoming_t *incoming, nanos_t now);

/* Pings a silent broker, and returns false if it gives up on it. Read first. Without `expecting`,
 * silence means nothing. */
MUST_CHECK bool link_check(link_t *link, bool expecting, nanos_t now);

/* The pings sent on this connection that the broker has not answered yet. */
uint64_t link_unanswered_pings(const link_t *link);

/* When link_check is next needed, if something is expected. */
nanos_t link_due(const link_t *link);
