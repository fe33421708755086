/* One connection to the gateway, plain or in TLS: it reads one request and writes one reply.
 * Nothing here waits. */
#pragma once

#include <openssl/ssl.h>

#include "client/gateway/legacy.h"

typedef enum {
    CONNECTION_READING,
    CONNECTION_ASKING, /* the request is whole, and awaits its reply */
    CONNECTION_WRITING,
    CONNECTION_CLOSING, /* closing before the caller does could reset the connection under the reply
                         */
    CONNECTION_OVER,
} connection_state_t;

typedef struct connection {
    int fd;
    BIO *stream;
    connection_state_t state;
    nanos_t waits_since; /* for the whole request, or for the caller to take more of the reply */
    bool awaits_tls;     /* and its first byte has not been seen */
    bool over_limit;     /* it came past max_callers */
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

/* Goes on as far as the socket allows, or until the request is whole. */
void connection_advance(connection_t *connection, const settings_t *settings, nanos_t now);

/* Takes what legacy_reply or legacy_error made. Follow it with connection_advance. */
void connection_answer(connection_t *connection, bytes_t reply, nanos_t now);
