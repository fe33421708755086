/* One connection to the gateway, plain or in TLS: it reads one request and writes one reply.
 * Nothing here waits. */
#pragma once

#include <openssl/ssl.h>

#include "client/gateway/legacy.h"

typedef enum {
    CONNECTION_READING,
    CONNECTION_ASKING, /* the request is whole, and awaits its reply */
    CONNECTION_WRITING,
    CONNECTION_CLOSING, /* the caller closes first, or a reset could discard the unread reply */
    CONNECTION_OVER,
} connection_state_t;

typedef struct connection {
    int fd;
    BIO *stream;
    connection_state_t state;
    nanos_t waits_since; /* when it was accepted, or the caller last took some of the reply */
    bool awaits_tls;     /* TLS is on, and the first byte has not been checked */
    bool over_limit;     /* it exceeds max_callers, and gets only an error */
    TAILQ_ENTRY(connection) in_gateway;

    char prefix[LEGACY_LENGTH_SIZE];
    char *body;
    size_t body_size;
    size_t done; /* bytes read, and later bytes written */
    legacy_request_t request;
    bytes_t reply;
} connection_t;

/* Takes the descriptor. `tls` may be NULL. */
connection_t *connection_new(int fd, SSL_CTX *tls, nanos_t now);
void connection_destroy(connection_t **connection);

/* Reads or writes as far as the socket allows, or until the request is whole. */
void connection_advance(connection_t *connection, const settings_t *settings, nanos_t now);

/* Takes what legacy_reply or legacy_error made. Follow it with connection_advance. */
void connection_answer(connection_t *connection, bytes_t reply, nanos_t now);
