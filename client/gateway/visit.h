/* One connection to the gateway, plain or in TLS: it reads one request and writes one reply.
 * Nothing here waits. */
#pragma once

#include <openssl/ssl.h>

#include "client/gateway/legacy.h"

typedef enum {
    VISIT_READING,
    VISIT_ASKING, /* the request is whole, and awaits its reply */
    VISIT_WRITING,
    VISIT_PARTING, /* closing before the caller does could reset the connection under the reply */
    VISIT_OVER,
} visit_state_t;

typedef struct visit {
    int fd;
    BIO *stream;
    visit_state_t state;
    nanos_t waits_since; /* for the whole request, or for the caller to take more of the reply */
    bool awaits_tls;     /* and its first byte has not been seen */
    bool unwelcome;      /* it came past max_callers */
    TAILQ_ENTRY(visit) in_gateway;

    char prefix[LEGACY_LENGTH_SIZE];
    char *body;
    size_t body_size;
    size_t done; /* bytes read, and later bytes written */
    legacy_request_t request;
    bytes_t reply;
} visit_t;

/* Takes the descriptor. `tls` may be NULL. */
visit_t *visit_new(int fd, SSL_CTX *tls, nanos_t now);
void visit_destroy(visit_t **visit);

/* Goes on as far as the socket allows, or until the request is whole. */
void visit_advance(visit_t *visit, const settings_t *settings, nanos_t now);

/* Takes what legacy_reply or legacy_error made. Follow it with visit_advance. */
void visit_answer(visit_t *visit, bytes_t reply, nanos_t now);
