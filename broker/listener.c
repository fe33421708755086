#include "broker/listener.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "broker/bindings.h"
#include "broker/descriptors.h"

enum {
    BATCH = 256,             /* messages handled before the loop gets a turn */
    ZAP_ENFORCE_DOMAIN = 93, /* libzmq takes the number, but names it only in draft builds */
};

#define CLOSE_GRACE SECONDS(1) /* for a peer to read its `bye` */
#define HELLO_GRACE SECONDS(3) /* for a peer to say hello, while descriptors are scarce */

typedef enum {
    SOCKET_CLOSED,
    SOCKET_NEW, /* it has not said hello */
    SOCKET_WELCOMED,
    SOCKET_REFUSED, /* it has been sent `bye` */
    SOCKET_SHUT,    /* libzmq is about to close it */
} socket_state_t;

typedef struct {
    socket_state_t state;
    nanos_t since; /* the first tick in this state, or 0 before that */
    bytes_t route; /* owned. This and `bye` are set only in SOCKET_REFUSED */
    unsent_t *bye;
    bool bye_sent;
} socket_t;

struct listener {
    const listener_handlers_t *handlers;
    void *arg;
    void *context;
    void *router;
    void *monitor;
    void *zap;
    watch_t *watches[3];
    bindings_t *bindings;
    socket_t *sockets; /* by descriptor */
    size_t socket_count;
    size_t open_count;
    nanos_t handshake_at; /* when one last got as far as its key */
    nanos_t warned_at;
};

static void set_state(listener_t *listener, socket_t *socket, socket_state_t state)
{
    listener->open_count -= socket->state != SOCKET_CLOSED;
    listener->open_count += state != SOCKET_CLOSED;
    free((char *)socket->route.data);
    unsent_release(&socket->bye);
    *socket = (socket_t){.state = state};
}

/* RFC 27: the frames are version, request id, domain, address, identity, mechanism and key. */
static void on_zap(void *arg, nanos_t now)
{
    enum { REQUEST_ID = 1, ADDRESS = 3, KEY = 6, FRAMES };
    listener_t *listener = arg;
    char frames[FRAMES][256] = {0};
    int sizes[FRAMES] = {0};
    int more = 1;
    for (size_t i = 0; more; i = MIN(i + 1, FRAMES - 1)) {
        sizes[i] = zmq_recv(listener->zap, frames[i], sizeof frames[i] - 1, ZMQ_DONTWAIT);
        if (sizes[i] < 0)
            return;
        zmq_getsockopt(listener->zap, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }

    listener->handshake_at = now;
    curve_key_t key;
    memcpy(key.bytes, frames[KEY], sizeof key.bytes);
    curve_hex_t user_id = curve_key_hex(&key);
    bool admitted = sizes[KEY] == CURVE_KEY_SIZE &&
                    listener->handlers->admits(listener->arg, &key, frames[ADDRESS], now);
    const char *reply[] = {"1.0", frames[REQUEST_ID], admitted ? "200" : "400",
                           "",    user_id.text,       ""};
    for (size_t i = 0; i < COUNT_OF(reply); i++)
        zmq_send(listener->zap, reply[i], strlen(reply[i]),
                 i + 1 < COUNT_OF(reply) ? ZMQ_SNDMORE : 0);
}

static void read_events(listener_t *listener)
{
    for (int event, fd; (event = wire_event(listener->monitor, &fd));) {
        while (listener->socket_count <= (size_t)fd) {
            listener->sockets =
                must_grow(listener->sockets, listener->socket_count, sizeof(socket_t));
            listener->sockets[listener->socket_count++] = (socket_t){0};
        }
        set_state(listener, &listener->sockets[fd],
                  event == ZMQ_EVENT_ACCEPTED ? SOCKET_NEW : SOCKET_CLOSED);
        if (event == ZMQ_EVENT_DISCONNECTED)
            listener->handlers->closed(listener->arg, fd);
    }
}

static void on_events(void *arg, nanos_t now)
{
    listener_t *listener = arg;
    read_events(listener);
    listener->handlers->after_batch(listener->arg, now);
}

/* NULL if it has closed. A message can be received after that, so the events are read first. */
static socket_t *find_open(listener_t *listener, int fd)
{
    read_events(listener);
    bool open = (size_t)fd < listener->socket_count && listener->sockets[fd].state != SOCKET_CLOSED;
    return open ? &listener->sockets[fd] : NULL;
}

bool listener_keep(listener_t *listener, int fd)
{
    socket_t *socket = find_open(listener, fd);
    if (socket && socket->state == SOCKET_NEW)
        set_state(listener, socket, SOCKET_WELCOMED);
    return socket != NULL;
}

static void on_messages(void *arg, nanos_t now)
{
    listener_t *listener = arg;
    for (int i = 0; i < BATCH; i++) {
        char route[256];
        incoming_t incoming;
        int size = zmq_recv(listener->router, route, sizeof route, ZMQ_DONTWAIT);
        if (size < 0 || !wire_receive(listener->router, &incoming))
            break;
        sender_t sender = {
            .route = {route, MIN((size_t)size, sizeof route)},
            .key = zmq_msg_gets(&incoming.header, "User-Id"), /* the route's frame can lack it */
            .fd = zmq_msg_get(&incoming.header, ZMQ_SRCFD),
        };
        if (sender.key)
            listener->handlers->received(listener->arg, &sender, &incoming, now);
        incoming_close(&incoming);
    }
    listener->handlers->after_batch(listener->arg, now);
}

bool listener_send(listener_t *listener, bytes_t route, const message_t *message, unsent_t *unsent)
{
    if (!wire_send_frame(listener->router, route, true))
        return false;
    char buffer[HEADER_MAX];
    bytes_t payload = message->payload;
    zmq_msg_t frame;
    unsent_charge(unsent, &frame, message_encode(message, buffer), payload.size);
    bool sent = zmq_msg_send(&frame, listener->router,
                             ZMQ_DONTWAIT | (payload.size ? ZMQ_SNDMORE : 0)) >= 0 &&
                (!payload.size || wire_send_frame(listener->router, payload, false));
    zmq_msg_close(&frame);
    return sent;
}

void listener_close(listener_t *listener, const sender_t *sender, status_t status, const char *text)
{
    message_t bye = message_failure(0, status, text);
    bye.type = MESSAGE_BYE;
    unsent_t *unsent = unsent_new();
    socket_t *socket = listener_send(listener, sender->route, &bye, unsent)
                           ? find_open(listener, sender->fd)
                           : NULL;
    if (!socket || (socket->state == SOCKET_REFUSED && bytes_equal(socket->route, sender->route))) {
        unsent_release(&unsent);
        return;
    }
    set_state(listener, socket, SOCKET_REFUSED);
    socket->route = (bytes_t){must_copy(sender->route), sender->route.size};
    socket->bye = unsent;
}

/* libzmq has no call that closes one connection, but it closes one whose socket is shut down. */
static void shut(listener_t *listener, socket_t *socket)
{
    shutdown((int)(socket - listener->sockets), SHUT_RDWR);
    set_state(listener, socket, SOCKET_SHUT);
}

/* While descriptors are scarce, the socket is closed one tick after its `bye` was sent. */
static void tick_refused(listener_t *listener, socket_t *socket, bool scarce, nanos_t now)
{
    bool due = now >= socket->since + CLOSE_GRACE || (scarce && socket->bye_sent);
    socket->bye_sent = unsent_bytes(socket->bye) == 0;
    if (!due)
        return;
    /* If the route takes no message, the descriptor may be another connection's by now. */
    if (listener_send(listener, socket->route, &(message_t){.type = MESSAGE_PONG}, NULL))
        shut(listener, socket);
    else
        set_state(listener, socket, SOCKET_WELCOMED);
}

void listener_tick(listener_t *listener, nanos_t now)
{
    bindings_tick(listener->bindings, now);
    read_events(listener);
    bool scarce = descriptors_are_scarce(listener->open_count);
    if (scarce && log_sparingly(&listener->warned_at, now) == LEVEL_WARNING)
        log_warning("%zu sockets are open, and the limit is %zu open files. " DESCRIPTORS_ADVICE,
                    listener->open_count, descriptors_limit());

    /* In a burst, a peer's handshake can wait long for its turn. So sockets that have not said
     * hello are closed only when no handshake is getting anywhere. */
    bool stuck = scarce && now >= listener->handshake_at + HELLO_GRACE;
    for (size_t fd = 0; fd < listener->socket_count; fd++) {
        socket_t *socket = &listener->sockets[fd];
        if (!socket->since)
            socket->since = now;
        if (socket->state == SOCKET_REFUSED)
            tick_refused(listener, socket, scarce, now);
        else if (socket->state == SOCKET_NEW && stuck && now >= socket->since + HELLO_GRACE)
            shut(listener, socket);
    }
}

static bool make_sockets(listener_t *listener, const key_pair_t *keys)
{
    const int64_t frame_max = FRAME_MAX;
    listener->context = must(zmq_ctx_new());
    listener->zap = zmq_socket(listener->context, ZMQ_REP);
    void *router = listener->router = zmq_socket(listener->context, ZMQ_ROUTER);
    /* Without a ZAP handler libzmq lets everyone in, so bind the handler first and require it. */
    return listener->zap && router && wire_set(listener->zap, ZMQ_LINGER, 0) &&
           wire_set(listener->zap, ZMQ_SNDHWM, 0) &&
           zmq_bind(listener->zap, "inproc://zeromq.zap.01") == 0 &&
           zmq_setsockopt(router, ZMQ_ZAP_DOMAIN, "burpmq", 6) == 0 &&
           wire_set(router, ZAP_ENFORCE_DOMAIN, 1) && wire_set(router, ZMQ_CURVE_SERVER, 1) &&
           zmq_setsockopt(router, ZMQ_CURVE_SECRETKEY, keys->secret_key.bytes, CURVE_KEY_SIZE) ==
               0 &&
           zmq_setsockopt(router, ZMQ_MAXMSGSIZE, &frame_max, sizeof frame_max) == 0 &&
           wire_set(router, ZMQ_ROUTER_MANDATORY, 1) && wire_set(router, ZMQ_SNDHWM, 0) &&
           wire_set(router, ZMQ_RCVHWM, BATCH) && wire_set(router, ZMQ_LINGER, 1000) &&
           wire_set(router, ZMQ_BACKLOG, 4096) && wire_set(router, ZMQ_HANDSHAKE_IVL, 10000) &&
           wire_set(router, ZMQ_TCP_KEEPALIVE, 1) && wire_set(router, ZMQ_TCP_KEEPALIVE_IDLE, 60) &&
           wire_set(router, ZMQ_TCP_KEEPALIVE_INTVL, 10) &&
           (listener->monitor = wire_monitor(listener->context, router,
                                             ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED, 0));
}

listener_t *listener_new(loop_t *loop, const char *endpoints, const key_pair_t *keys,
                         const listener_handlers_t *handlers, void *arg, problem_t *problem)
{
    listener_t *listener = NEW(listener_t);
    listener->handlers = handlers;
    listener->arg = arg;
    listener->handshake_at = listener->warned_at = LONG_AGO;
    bool ready = make_sockets(listener, keys) ||
                 FAIL(problem, "cannot make a CurveZMQ socket: %s", zmq_strerror(errno));
    if (!ready || !(listener->bindings = bindings_new(listener->router, endpoints, problem))) {
        listener_destroy(&listener);
        return NULL;
    }
    listener->watches[0] = loop_watch_socket(loop, listener->router, on_messages, listener);
    listener->watches[1] = loop_watch_socket(loop, listener->monitor, on_events, listener);
    listener->watches[2] = loop_watch_socket(loop, listener->zap, on_zap, listener);
    return listener;
}

void listener_destroy(listener_t **listener_p)
{
    listener_t *listener = *listener_p;
    if (!listener)
        return;
    for (size_t i = 0; i < COUNT_OF(listener->watches); i++)
        watch_destroy(&listener->watches[i]);
    bindings_destroy(&listener->bindings);
    wire_close(&listener->router, &listener->monitor);
    if (listener->zap)
        zmq_close(listener->zap);
    zmq_ctx_term(listener->context);
    for (size_t fd = 0; fd < listener->socket_count; fd++)
        set_state(listener, &listener->sockets[fd], SOCKET_CLOSED);
    free(listener->sockets);
    free(listener);
    *listener_p = NULL;
}

const char *listener_endpoint(const listener_t *listener)
{
    return bindings_own_endpoint(listener->bindings);
}
