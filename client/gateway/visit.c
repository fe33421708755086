#include "client/gateway/visit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sodium.h>
#include <unistd.h>

#include "base/runtime/alloc.h"

visit_t *visit_new(int fd, SSL_CTX *tls, nanos_t now)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    visit_t *visit = NEW(visit_t);
    visit->fd = fd;
    visit->waits_since = now;
    visit->stream = must(BIO_new_socket(fd, BIO_NOCLOSE));
    visit->awaits_tls = tls != NULL;
    if (tls)
        visit->stream = BIO_push(must(BIO_new_ssl(tls, 0)), visit->stream);
    return visit;
}

static void forget_body(visit_t *visit)
{
    if (visit->body)
        sodium_memzero(visit->body, visit->body_size); /* it holds the password */
    free(visit->body);
    visit->body = NULL;
}

void visit_destroy(visit_t **visit)
{
    if (!*visit)
        return;
    BIO_free_all((*visit)->stream);
    close((*visit)->fd);
    forget_body(*visit);
    free((*visit)->request.query);
    free((char *)(*visit)->reply.data);
    free(*visit);
    *visit = NULL;
}

/* Counts the outcome of a read or a write. False if there is no more to be done now. */
static bool progress(visit_t *visit, int size)
{
    if (size > 0)
        visit->done += (size_t)size;
    else if (!BIO_should_retry(visit->stream))
        visit->state = VISIT_OVER;
    ERR_clear_error();
    return size > 0;
}

static void refuse(visit_t *visit, const char *fault)
{
    visit->request = (legacy_request_t){.kind = LEGACY_BAD, .fault = fault};
    visit->state = VISIT_ASKING;
}

/* A plain request starts with a zero byte, and TLS never does. Its caller is told so in plain text,
 * since it would take OpenSSL's alert for an empty list. False if no more can be read now. */
static bool check_tls(visit_t *visit)
{
    char first;
    ssize_t size = recv(visit->fd, &first, 1, MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return false;
    visit->awaits_tls = false;
    if (size <= 0 || first)
        return true;
    BIO_free_all(visit->stream);
    visit->stream = must(BIO_new_socket(visit->fd, BIO_NOCLOSE));
    refuse(visit, "ssl is on in the gateway. Set ssl = true in Burp-UI's [Parallel]");
    return false;
}

static void read_request(visit_t *visit, const settings_t *settings)
{
    if (visit->awaits_tls && !check_tls(visit))
        return;
    while (visit->done < sizeof visit->prefix)
        if (!progress(visit, BIO_read(visit->stream, visit->prefix + visit->done,
                                      (int)(sizeof visit->prefix - visit->done))))
            return;
    uint64_t length = legacy_length(visit->prefix);
    if (length > LEGACY_REQUEST_MAX) {
        refuse(visit,
               "the request is over 256 KB. Or is ssl on in Burp-UI, and off in the gateway?");
        return;
    }
    if (!visit->body)
        visit->body = must(malloc((visit->body_size = length) + 1));
    for (size_t got; (got = visit->done - sizeof visit->prefix) < length;)
        if (!progress(visit, BIO_read(visit->stream, visit->body + got, (int)(length - got))))
            return;
    visit->request = legacy_parse((bytes_t){visit->body, length}, settings);
    visit->state = VISIT_ASKING;
    forget_body(visit);
}

static void write_reply(visit_t *visit, nanos_t now)
{
    for (bytes_t rest; (rest = bytes_after(visit->reply, visit->done)).size;
         visit->waits_since = now)
        if (!progress(visit, BIO_write(visit->stream, rest.data, (int)MIN(rest.size, INT_MAX))))
            return;
    BIO_ssl_shutdown(visit->stream);
    ERR_clear_error();
    /* From here on, closing must not reset the connection: see port.c. */
    setsockopt(visit->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    shutdown(visit->fd, SHUT_WR);
    visit->state = VISIT_PARTING;
}

static void await_parting(visit_t *visit)
{
    /* More than a request's worth is no farewell. */
    for (size_t left = LEGACY_REQUEST_MAX * 2; left;) {
        ssize_t size = recv(visit->fd, NULL, left, MSG_TRUNC);
        if (size < 0 && errno == EAGAIN)
            return;
        left = size > 0 ? left - (size_t)size : 0;
    }
    visit->state = VISIT_OVER;
}

void visit_advance(visit_t *visit, const settings_t *settings, nanos_t now)
{
    if (visit->state == VISIT_READING)
        read_request(visit, settings);
    if (visit->state == VISIT_WRITING)
        write_reply(visit, now);
    if (visit->state == VISIT_PARTING)
        await_parting(visit);
}

void visit_answer(visit_t *visit, bytes_t reply, nanos_t now)
{
    visit->reply = reply;
    visit->done = 0;
    visit->waits_since = now;
    visit->state = VISIT_WRITING;
}
