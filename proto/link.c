#include "proto/link.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "proto/heartbeat.h"
#include "proto/resolver.h"

#define DIAL_TIMEOUT SECONDS(5) /* for the lookup, and then again for the connection */
#define NO_ANSWER "the broker does not answer"

struct link {
    void *context;
    const key_pair_t *own;
    const broker_address_t *broker;
    link_watch_fn *watch;
    void *arg;

    link_state_t state;
    nanos_t dialled_at;
    uint64_t attempts;
    resolver_t *resolver; /* it outlasts an attempt that gives up on it, and serves the next */
    nanos_t checked_at;   /* whether the resolver was done */
    bytes_t hello;        /* owned: the header to send once there is a socket */
    void *socket;
    void *monitor;
    int fd;             /* libzmq's TCP socket, or -1 */
    const char *ending; /* the connection has ended thus; what it delivered is still to be read */
    heartbeat_t heartbeat;
    uint64_t unanswered_pings;
    status_t status;
    problem_t problem;
};

link_t *link_new(void *context, const credentials_t *credentials, size_t broker,
                 link_watch_fn *watch, void *arg)
{
    link_t *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    link->context = context;
    link->own = &credentials->own;
    link->broker = &credentials->brokers[broker];
    link->watch = watch;
    link->arg = arg;
    link->status = STATUS_UNAVAILABLE;
    problem_set(&link->problem, "%s has not answered yet", link->broker->endpoint);
    return link;
}

static void hang_up(link_t *link)
{
    if (link->state != LINK_DOWN && link->socket)
        link->watch(link->arg, NULL, NULL);
    free((char *)link->hello.data);
    link->hello = (bytes_t){0};
    wire_close(&link->socket, &link->monitor);
    link->state = LINK_DOWN;
}

void link_destroy(link_t **link)
{
    if (!*link)
        return;
    hang_up(*link);
    resolver_destroy(&(*link)->resolver);
    free(*link);
    *link = NULL;
}

link_state_t link_state(const link_t *link)
{
    return link->state;
}

const char *link_endpoint(const link_t *link)
{
    return link->broker->endpoint;
}

status_t link_failure(const link_t *link, const char **text)
{
    *text = link->problem.text;
    return link->status;
}

static link_event_t lose(link_t *link, status_t status, bytes_t reason)
{
    link->status = status;
    problem_set(&link->problem, "%s: %.*s", link->broker->endpoint, BYTES_ARGS(reason));
    hang_up(link);
    return LINK_LOST;
}

static bool set_key(void *socket, int option, const curve_key_t *key)
{
    return zmq_setsockopt(socket, option, key->bytes, sizeof key->bytes) == 0;
}

static bool connect_socket(link_t *link, const char *address)
{
    const int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                       ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL;
    const int64_t frame_max = FRAME_MAX;
    void *socket = link->socket = zmq_socket(link->context, ZMQ_DEALER);
    /* Windows and credit bound the queues. Turning redialling off outright would make libzmq
     * throw away unread replies when the connection ends. */
    return socket && wire_set(socket, ZMQ_LINGER, 0) && wire_set(socket, ZMQ_SNDHWM, 0) &&
           wire_set(socket, ZMQ_RCVHWM, 0) && wire_set(socket, ZMQ_RECONNECT_IVL, INT_MAX / 2) &&
           wire_set(socket, ZMQ_IPV6, strchr(address, '[') != NULL) &&
           zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &frame_max, sizeof frame_max) == 0 &&
           set_key(socket, ZMQ_CURVE_SERVERKEY, &link->broker->public_key) &&
           set_key(socket, ZMQ_CURVE_PUBLICKEY, &link->own->public_key) &&
           set_key(socket, ZMQ_CURVE_SECRETKEY, &link->own->secret_key) &&
           (link->monitor = wire_monitor(link->context, socket, events, ++link->attempts)) &&
           zmq_connect(socket, address) == 0;
}

static void greet(link_t *link, const char *address, nanos_t now)
{
    if (!connect_socket(link, address)) {
        link->state = LINK_DOWN; /* the owner has not been told of these sockets */
        lose(link, STATUS_UNAVAILABLE, bytes_of(zmq_strerror(errno)));
        return;
    }
    link->dialled_at = now;
    link->fd = -1;
    link->unanswered_pings = 0;
    link->watch(link->arg, link->socket, link->monitor);
    link->ending =
        wire_send_frame(link->socket, link->hello, false) ? NULL : "the connection was lost";
}

static bool is_resolving(const link_t *link)
{
    return link->state == LINK_DIALLING && !link->socket;
}

/* Returns false if the attempt has failed. */
static bool check_resolver(link_t *link, nanos_t now)
{
    link->checked_at = now;
    if (resolver_is_done(link->resolver)) {
        problem_t problem;
        const char *address = resolver_result(link->resolver, &problem);
        if (address)
            greet(link, address, now);
        else
            lose(link, STATUS_UNAVAILABLE, bytes_of(problem.text));
        resolver_destroy(&link->resolver);
    } else if (now >= link->dialled_at + DIAL_TIMEOUT) {
        lose(link, STATUS_UNAVAILABLE, bytes_of("the lookup of the host's name gets no answer"));
    }
    return link->state != LINK_DOWN;
}

static bool keep_hello(link_t *link, const message_t *hello)
{
    char buffer[HEADER_MAX];
    bytes_t header = message_encode(hello, buffer);
    char *copy = malloc(header.size);
    if (copy)
        link->hello = (bytes_t){memcpy(copy, header.data, header.size), header.size};
    return copy != NULL;
}

void link_dial(link_t *link, const message_t *hello, nanos_t now)
{
    const char *endpoint = link->broker->endpoint;
    bool has_name = resolver_is_needed(endpoint);
    if (has_name && !link->resolver)
        link->resolver = resolver_new(endpoint);
    if ((has_name && !link->resolver) || !keep_hello(link, hello)) {
        lose(link, STATUS_UNAVAILABLE, bytes_of("this process is out of memory or threads"));
        return;
    }
    link->state = LINK_DIALLING;
    link->dialled_at = link->checked_at = now;
    if (!has_name)
        greet(link, endpoint, now);
}

void link_send(link_t *link, const message_t *message)
{
    link->unanswered_pings += message->type == MESSAGE_PING;
    if (link->socket && !wire_send(link->socket, message) && !link->ending)
        link->ending = "the connection was lost";
}

/* A broker refuses a wrong key at once, by closing the connection in good order. A reset, or an end
 * that comes only after a long silence, says nothing of the key. */
static const char *explain_handshake(int error, bool is_overdue)
{
    return is_overdue ? NO_ANSWER
           : error == ECONNRESET
               ? "the connection was lost"
               : "the handshake was cut off. Check the broker's public_key in the credentials";
}

static const char *explain(const link_t *link, int event, int value, nanos_t now)
{
    switch (event) {
    case ZMQ_EVENT_CONNECT_RETRIED:
        return "nobody listens there, or the host cannot be reached. Is burpmq-broker running?";
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
        return explain_handshake(value, now >= link_due(link));
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        return "what listens there is not a burpmq broker";
    case ZMQ_EVENT_DISCONNECTED:
        return "the broker closed the connection";
    default:
        return NULL;
    }
}

static link_event_t take(link_t *link, incoming_t *incoming, nanos_t now)
{
    const message_t *message = &incoming->message;
    link_event_t event = LINK_QUIET;
    heartbeat_heard(&link->heartbeat, now);
    if (!incoming->well_formed) {
        event = lose(link, STATUS_UNAVAILABLE, bytes_of("the broker's message is malformed"));
    } else if (message->type == MESSAGE_BYE) {
        status_t status = status_parse(message->status);
        bool telling =
            status == STATUS_DENIED || status == STATUS_BUSY || status == STATUS_UNSUPPORTED;
        event = lose(link, telling ? status : STATUS_UNAVAILABLE, message->text);
    } else if (message->type == MESSAGE_PING) {
        link_send(link, &(message_t){.type = MESSAGE_PONG});
    } else if (message->type == MESSAGE_WELCOME && link->state == LINK_DIALLING) {
        link->state = LINK_UP;
        link->status = STATUS_UNAVAILABLE;
        return LINK_WELCOMED;
    } else if (message->type == MESSAGE_LEAVE && link->state == LINK_UP) {
        link->state = LINK_LEAVING;
        problem_set(&link->problem, "%s: the broker is shutting down", link->broker->endpoint);
    } else if (link->state != LINK_DIALLING) {
        link->unanswered_pings -= message->type == MESSAGE_PONG && link->unanswered_pings;
        return LINK_MESSAGE;
    }
    incoming_close(incoming);
    return event;
}

link_event_t link_read(link_t *link, incoming_t *incoming, nanos_t now)
{
    while (link->socket) {
        if (wire_receive(link->socket, incoming)) {
            link_event_t event = take(link, incoming, now);
            if (event != LINK_QUIET)
                return event;
            continue;
        }
        if (link->ending)
            return lose(link, STATUS_UNAVAILABLE, bytes_of(link->ending));
        int value;
        int event = wire_event(link->monitor, &value);
        if (!event)
            break;
        if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
            return lose(link, STATUS_DENIED,
                        bytes_of("the broker does not know this key. It may have been revoked"));
        if (event == ZMQ_EVENT_CONNECTED)
            link->fd = value;
        link->ending = explain(link, event, value, now);
    }
    return LINK_QUIET;
}

bool link_check(link_t *link, bool expecting, nanos_t now)
{
    if (is_resolving(link))
        return now < link_due(link) || check_resolver(link, now);
    const char *reason = NULL;
    if (link->state == LINK_DIALLING) {
        if (now >= link_due(link))
            reason = link->fd < 0 ? "the host does not answer" : NO_ANSWER;
    } else if (link->state != LINK_DOWN) {
        if (!expecting)
            heartbeat_heard(&link->heartbeat, now);
        heartbeat_verdict_t verdict = heartbeat_check(&link->heartbeat, link->fd, now);
        if (verdict == HEARTBEAT_SEND_PING)
            link_send(link, &(message_t){.type = MESSAGE_PING});
        if (verdict == HEARTBEAT_DEAD)
            reason = "the broker has gone silent";
    }
    if (reason)
        lose(link, STATUS_UNAVAILABLE, bytes_of(reason));
    return !reason;
}

uint64_t link_unanswered_pings(const link_t *link)
{
    return link->unanswered_pings;
}

nanos_t link_due(const link_t *link)
{
    if (link->state == LINK_DOWN)
        return NEVER;
    if (is_resolving(link)) /* often at first, since most lookups take no time */
        return link->checked_at + MILLISECONDS(1) + (link->checked_at - link->dialled_at) / 16;
    return link->state == LINK_DIALLING ? link->dialled_at + DIAL_TIMEOUT
                                        : heartbeat_due(&link->heartbeat);
}
