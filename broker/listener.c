#include "broker/listener.h"

#include <errno.h>
#include <netdb.h>

#include "base/runtime/alloc.h"
#include "base/value.h"

enum {
    BATCH = 256,             /* messages handled before the loop gets a turn */
    ZAP_ENFORCE_DOMAIN = 93, /* libzmq takes the number, but names it only in draft builds */
};

#define CLOSE_GRACE SECONDS(1)

typedef struct {
    bool open;
    char *dismissed; /* the route of a connection that has been told to go, or NULL */
    size_t route_size;
    nanos_t closes_at; /* 0 until the next tick */
} socket_t;

struct listener {
    const listener_handlers_t *handlers;
    void *arg;
    void *context;
    void *router;
    void *monitor;
    void *zap;
    watch_t *watches[3];
    char endpoint[ENDPOINT_SIZE];
    socket_t *sockets; /* by descriptor */
    size_t socket_count;
};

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
        free(listener->sockets[fd].dismissed);
        listener->sockets[fd] = (socket_t){.open = event == ZMQ_EVENT_ACCEPTED};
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

bool listener_is_open(listener_t *listener, int fd)
{
    read_events(listener);
    return (size_t)fd < listener->socket_count && listener->sockets[fd].open;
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
    if (!listener_send(listener, sender->route, &bye, NULL) ||
        !listener_is_open(listener, sender->fd))
        return;
    socket_t *socket = &listener->sockets[sender->fd];
    free(socket->dismissed);
    socket->dismissed = must_copy(sender->route);
    socket->route_size = sender->route.size;
}

/* libzmq has no call that closes one connection. A route that still takes a message shows that
 * the descriptor is still that connection's. */
void listener_tick(listener_t *listener, nanos_t now)
{
    read_events(listener);
    for (size_t fd = 0; fd < listener->socket_count; fd++) {
        socket_t *socket = &listener->sockets[fd];
        if (socket->dismissed && !socket->closes_at)
            socket->closes_at = now + CLOSE_GRACE;
        if (!socket->dismissed || now < socket->closes_at)
            continue;
        if (listener_send(listener, (bytes_t){socket->dismissed, socket->route_size},
                          &(message_t){.type = MESSAGE_PONG}, NULL))
            shutdown((int)fd, SHUT_RDWR);
        free(socket->dismissed);
        *socket = (socket_t){.open = true};
    }
}

static bool make_sockets(listener_t *listener, const key_pair_t *keys)
{
    const int64_t frame_max = FRAME_MAX;
    listener->context = must(zmq_ctx_new());
    listener->zap = zmq_socket(listener->context, ZMQ_REP);
    void *router = listener->router = zmq_socket(listener->context, ZMQ_ROUTER);
    /* With no ZAP handler libzmq lets everyone in, so that comes first, and is made compulsory. */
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

/* libzmq binds to addresses and interfaces, but not to the names of hosts. */
static char *resolve(bytes_t endpoint)
{
    bytes_t port = bytes_after(endpoint, strlen("tcp://"));
    char *host = must_copy(bytes_take_until(&port, ':'));
    char address[NI_MAXHOST];
    struct addrinfo *found = NULL;
    bool named = !strpbrk(host, "[*") &&
                 getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0 &&
                 getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0,
                             NI_NUMERICHOST) == 0;
    if (found)
        freeaddrinfo(found);
    free(host);
    return named ? must_format("tcp://%s%.*s", address, BYTES_ARGS(port)) : must_copy(endpoint);
}

static bool listen_on(listener_t *listener, bytes_t endpoint, problem_t *problem)
{
    char *address = resolve(endpoint);
    bool ipv6 = bytes_hold(endpoint, '[');
    bool bound =
        wire_set(listener->router, ZMQ_IPV6, ipv6) && zmq_bind(listener->router, address) == 0;
    int error = errno;
    free(address);
    if (bound && !*listener->endpoint)
        zmq_getsockopt(listener->router, ZMQ_LAST_ENDPOINT, listener->endpoint,
                       &(size_t){sizeof listener->endpoint});
    const char *advice = error == EADDRINUSE
                             ? "Is another broker running? Stop it, or change listen"
                         : ipv6 ? "Does this host have IPv6, and that address? Change listen"
                                : "Set listen to an address of this host";
    return bound || FAIL(problem, "cannot listen on %.*s: %s. %s", BYTES_ARGS(endpoint),
                         zmq_strerror(error), advice);
}

listener_t *listener_new(loop_t *loop, const char *endpoints, const key_pair_t *keys,
                         const listener_handlers_t *handlers, void *arg, problem_t *problem)
{
    listener_t *listener = NEW(listener_t);
    listener->handlers = handlers;
    listener->arg = arg;
    bool ready = make_sockets(listener, keys) ||
                 FAIL(problem, "cannot make a CurveZMQ socket: %s", zmq_strerror(errno));
    for (bytes_t rest = bytes_of(endpoints); ready && rest.size;)
        ready = listen_on(listener, bytes_take_item(&rest), problem);
    if (!ready) {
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
    wire_close(&listener->router, &listener->monitor);
    if (listener->zap)
        zmq_close(listener->zap);
    zmq_ctx_term(listener->context);
    for (size_t fd = 0; fd < listener->socket_count; fd++)
        free(listener->sockets[fd].dismissed);
    free(listener->sockets);
    free(listener);
    *listener_p = NULL;
}

const char *listener_endpoint(const listener_t *listener)
{
    return listener->endpoint;
}
