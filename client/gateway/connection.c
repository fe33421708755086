#include "client/gateway/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sodium.h>
#include <unistd.h>

#include "base/runtime/alloc.h"

connection_t *connection_new(int fd, SSL_CTX *tls, nanos_t now)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection_t *connection = NEW(connection_t);
    connection->fd = fd;
    connection->waits_since = now;
    connection->stream = must(BIO_new_socket(fd, BIO_NOCLOSE));
    connection->awaits_tls = tls != NULL;
    if (tls)
        connection->stream = BIO_push(must(BIO_new_ssl(tls, 0)), connection->stream);
    return connection;
}

static void forget_body(connection_t *connection)
{
    if (connection->body)
        sodium_memzero(connection->body, connection->body_size); /* it holds the password */
    free(connection->body);
    connection->body = NULL;
}

void connection_destroy(connection_t **connection)
{
    if (!*connection)
        return;
    BIO_free_all((*connection)->stream);
    close((*connection)->fd);
    forget_body(*connection);
    free((*connection)->request.query);
    free((char *)(*connection)->reply.data);
    free(*connection);
    *connection = NULL;
}

/* Records the result of a read or a write. False if there is no more to be done now. */
static bool record_io(connection_t *connection, int size)
{
    if (size > 0)
        connection->done += (size_t)size;
    else if (!BIO_should_retry(connection->stream))
        connection->state = CONNECTION_OVER;
    ERR_clear_error();
    return size > 0;
}

static void refuse(connection_t *connection, const char *fault)
{
    connection->request = (legacy_request_t){.kind = LEGACY_BAD, .fault = fault};
    connection->state = CONNECTION_ASKING;
}

/* Catches a caller that doesn't use TLS: its request starts with a zero byte, and TLS never does.
 * It gets an error in plain text, since Burp-UI would take OpenSSL's alert for an empty list.
 * Returns false if no more can be read now. */
static bool check_tls(connection_t *connection)
{
    char first;
    ssize_t size = recv(connection->fd, &first, 1, MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return false;
    connection->awaits_tls = false;
    if (size <= 0 || first)
        return true;
    BIO_free_all(connection->stream);
    connection->stream = must(BIO_new_socket(connection->fd, BIO_NOCLOSE));
    refuse(connection, "ssl is on in the gateway. Set ssl = true in Burp-UI's [Parallel]");
    return false;
}

static void read_request(connection_t *connection, const settings_t *settings)
{
    if (connection->awaits_tls && !check_tls(connection))
        return;
    while (connection->done < sizeof connection->prefix)
        if (!record_io(connection,
                       BIO_read(connection->stream, connection->prefix + connection->done,
                                (int)(sizeof connection->prefix - connection->done))))
            return;
    uint64_t length = legacy_length(connection->prefix);
    if (length > LEGACY_REQUEST_MAX) {
        refuse(connection,
               "the request is over 256 KB. Or is ssl on in Burp-UI, and off in the gateway?");
        return;
    }
    if (!connection->body)
        connection->body = must(malloc((connection->body_size = (size_t)length) + 1));
    for (size_t got; (got = connection->done - sizeof connection->prefix) < length;)
        if (!record_io(connection,
                       BIO_read(connection->stream, connection->body + got, (int)(length - got))))
            return;
    connection->request = legacy_parse((bytes_t){connection->body, (size_t)length}, settings);
    connection->state = CONNECTION_ASKING;
    forget_body(connection);
}

static void write_reply(connection_t *connection, nanos_t now)
{
    for (bytes_t rest; (rest = bytes_after(connection->reply, connection->done)).size;
         connection->waits_since = now)
        if (!record_io(connection,
                       BIO_write(connection->stream, rest.data, (int)MIN(rest.size, INT_MAX))))
            return;
    BIO_ssl_shutdown(connection->stream);
    ERR_clear_error();
    /* From here on, closing must not reset the connection: see port.c. */
    setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    shutdown(connection->fd, SHUT_WR);
    connection->state = CONNECTION_CLOSING;
}

static void await_closing(connection_t *connection)
{
    /* Discards late input, but only so much: a caller that keeps sending is cut off. */
    for (size_t left = LEGACY_REQUEST_MAX * 2; left;) {
        ssize_t size = recv(connection->fd, NULL, left, MSG_TRUNC);
        if (size < 0 && errno == EAGAIN)
            return;
        left = size > 0 ? left - (size_t)size : 0;
    }
    connection->state = CONNECTION_OVER;
}

void connection_advance(connection_t *connection, const settings_t *settings, nanos_t now)
{
    if (connection->state == CONNECTION_READING)
        read_request(connection, settings);
    if (connection->state == CONNECTION_WRITING)
        write_reply(connection, now);
    if (connection->state == CONNECTION_CLOSING)
        await_closing(connection);
}

void connection_answer(connection_t *connection, bytes_t reply, nanos_t now)
{
    connection->reply = reply;
    connection->done = 0;
    connection->waits_since = now;
    connection->state = CONNECTION_WRITING;
}
