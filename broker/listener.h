/* The broker's one ROUTER socket, with the CurveZMQ and ZAP that guard it. */
#pragma once

#include "base/runtime/loop.h"
#include "broker/unsent.h"
#include "proto/curve_key.h"
#include "proto/wire.h"

typedef struct listener listener_t;

/* Where a message came from. It lasts for the call of the handler. */
typedef struct {
    bytes_t route;
    const char *key; /* the public key that the connection proved, in hexadecimal */
    int fd;          /* its TCP socket */
} sender_t;

typedef struct {
    bool (*admits)(void *arg, const curve_key_t *key, const char *address, nanos_t now);
    void (*received)(void *arg, const sender_t *sender, const incoming_t *incoming, nanos_t now);

    /* The socket has closed. Messages that came over it may still be received afterwards. */
    void (*closed)(void *arg, int fd);

    /* Follows each run of `received` or `closed`. */
    loop_event_fn *after_batch;
} listener_handlers_t;

/* Listens on each of the comma-separated `endpoints`. */
MUST_CHECK listener_t *listener_new(loop_t *loop, const char *endpoints, const key_pair_t *keys,
                                    const listener_handlers_t *handlers, void *arg,
                                    problem_t *problem);

/* Waits up to a second for queued messages to be sent. */
void listener_destroy(listener_t **listener_p);

/* See bindings_own_endpoint. */
const char *listener_endpoint(const listener_t *listener);

/* False if the connection has ended. `unsent` may be NULL. */
bool listener_send(listener_t *listener, bytes_t route, const message_t *message, unsent_t *unsent);

/* Says bye, and closes the connection if the other end hasn't within a second. */
void listener_close(listener_t *listener, const sender_t *sender, status_t status,
                    const char *text);

/* Closes the sockets whose time is up, and listens on addresses that have come up. */
void listener_tick(listener_t *listener, nanos_t now);

/* Call it to welcome a connection, so that its socket is not closed as unused. Returns false if
 * the socket has closed already. Otherwise `closed` will be called when it does. */
MUST_CHECK bool listener_keep(listener_t *listener, int fd);
