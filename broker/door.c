#include "broker/door.h"

#include <errno.h>
#include <netdb.h>

#include "base/runtime/alloc.h"
#include "base/value.h"

enum {
    BATCH = 256,             /* messages handled before the loop gets a turn */
    ZAP_ENFORCE_DOMAIN = 93, /* libzmq takes the number, but names it only in draft builds */
};

#define DISMISSAL_GRACE SECONDS(1)

typedef struct {
    bool open;
    char *dismissed; /* the route of a connection that has been told to go, or NULL */
    size_t route_size;
    nanos_t closes_at; /* 0 until the next tick */
} socket_t;

struct door {
    const door_handlers_t *handlers;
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
    door_t *door = arg;
    char frames[FRAMES][256] = {0};
    int sizes[FRAMES] = {0};
    int more = 1;
    for (size_t i = 0; more; i = MIN(i + 1, FRAMES - 1)) {
        sizes[i] = zmq_recv(door->zap, frames[i], sizeof frames[i] - 1, ZMQ_DONTWAIT);
        if (sizes[i] < 0)
            return;
        zmq_getsockopt(door->zap, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }

    curve_key_t key;
    memcpy(key.bytes, frames[KEY], sizeof key.bytes);
    curve_hex_t user_id = curve_key_hex(&key);
    bool admitted = sizes[KEY] == CURVE_KEY_SIZE &&
                    door->handlers->admits(door->arg, &key, frames[ADDRESS], now);
    const char *reply[] = {"1.0", frames[REQUEST_ID], admitted ? "200" : "400",
                           "",    user_id.text,       ""};
    for (size_t i = 0; i < COUNT_OF(reply); i++)
        zmq_send(door->zap, reply[i], strlen(reply[i]), i + 1 < COUNT_OF(reply) ? ZMQ_SNDMORE : 0);
}

static void read_events(door_t *door)
{
    for (int event, fd; (event = wire_event(door->monitor, &fd));) {
        while (door->socket_count <= (size_t)fd) {
            door->sockets = must_grow(door->sockets, door->socket_count, sizeof(socket_t));
            door->sockets[door->socket_count++] = (socket_t){0};
        }
        free(door->sockets[fd].dismissed);
        door->sockets[fd] = (socket_t){.open = event == ZMQ_EVENT_ACCEPTED};
        if (event == ZMQ_EVENT_DISCONNECTED)
            door->handlers->closed(door->arg, fd);
    }
}

static void on_events(void *arg, nanos_t now)
{
    door_t *door = arg;
    read_events(door);
    door->handlers->settle(door->arg, now);
}

bool door_is_open(door_t *door, int fd)
{
    read_events(door);
    return (size_t)fd < door->socket_count && door->sockets[fd].open;
}

static void on_messages(void *arg, nanos_t now)
{
    door_t *door = arg;
    for (int i = 0; i < BATCH; i++) {
        char route[256];
        parcel_t parcel;
        int size = zmq_recv(door->router, route, sizeof route, ZMQ_DONTWAIT);
        if (size < 0 || !wire_receive(door->router, &parcel))
            break;
        sender_t sender = {
            .route = {route, MIN((size_t)size, sizeof route)},
            .key = zmq_msg_gets(&parcel.header, "User-Id"), /* the route's frame can lack it */
            .fd = zmq_msg_get(&parcel.header, ZMQ_SRCFD),
        };
        if (sender.key)
            door->handlers->received(door->arg, &sender, &parcel, now);
        parcel_close(&parcel);
    }
    door->handlers->settle(door->arg, now);
}

bool door_send(door_t *door, bytes_t route, const message_t *message, unsent_t *unsent)
{
    if (!wire_send_frame(door->router, route, true))
        return false;
    char buffer[HEADER_MAX];
    bytes_t payload = message->payload;
    zmq_msg_t frame;
    unsent_charge(unsent, &frame, message_encode(message, buffer), payload.size);
    bool sent =
        zmq_msg_send(&frame, door->router, ZMQ_DONTWAIT | (payload.size ? ZMQ_SNDMORE : 0)) >= 0 &&
        (!payload.size || wire_send_frame(door->router, payload, false));
    zmq_msg_close(&frame);
    return sent;
}

void door_dismiss(door_t *door, const sender_t *sender, status_t status, const char *text)
{
    message_t bye = message_failure(0, status, text);
    bye.type = MESSAGE_BYE;
    if (!door_send(door, sender->route, &bye, NULL) || !door_is_open(door, sender->fd))
        return;
    socket_t *socket = &door->sockets[sender->fd];
    free(socket->dismissed);
    socket->dismissed = must_copy(sender->route);
    socket->route_size = sender->route.size;
}

/* libzmq has no call that closes one connection. A route that still takes a message shows that
 * the descriptor is still that connection's. */
void door_tick(door_t *door, nanos_t now)
{
    read_events(door);
    for (size_t fd = 0; fd < door->socket_count; fd++) {
        socket_t *socket = &door->sockets[fd];
        if (socket->dismissed && !socket->closes_at)
            socket->closes_at = now + DISMISSAL_GRACE;
        if (!socket->dismissed || now < socket->closes_at)
            continue;
        if (door_send(door, (bytes_t){socket->dismissed, socket->route_size},
                      &(message_t){.type = MESSAGE_PONG}, NULL))
            shutdown((int)fd, SHUT_RDWR);
        free(socket->dismissed);
        *socket = (socket_t){.open = true};
    }
}

static bool make_sockets(door_t *door, const key_pair_t *keys)
{
    const int64_t frame_max = FRAME_MAX;
    door->context = must(zmq_ctx_new());
    door->zap = zmq_socket(door->context, ZMQ_REP);
    void *router = door->router = zmq_socket(door->context, ZMQ_ROUTER);
    /* With no ZAP handler libzmq lets everyone in, so that comes first, and is made compulsory. */
    return door->zap && router && wire_set(door->zap, ZMQ_LINGER, 0) &&
           wire_set(door->zap, ZMQ_SNDHWM, 0) &&
           zmq_bind(door->zap, "inproc://zeromq.zap.01") == 0 &&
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
           (door->monitor = wire_monitor(door->context, router,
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

static bool listen_on(door_t *door, bytes_t endpoint, problem_t *problem)
{
    char *address = resolve(endpoint);
    bool ipv6 = bytes_hold(endpoint, '[');
    bool bound = wire_set(door->router, ZMQ_IPV6, ipv6) && zmq_bind(door->router, address) == 0;
    int error = errno;
    free(address);
    if (bound && !*door->endpoint)
        zmq_getsockopt(door->router, ZMQ_LAST_ENDPOINT, door->endpoint,
                       &(size_t){sizeof door->endpoint});
    const char *advice = error == EADDRINUSE
                             ? "Is another broker running? Stop it, or change listen"
                         : ipv6 ? "Does this host have IPv6, and that address? Change listen"
                                : "Set listen to an address of this host";
    return bound || FAIL(problem, "cannot listen on %.*s: %s. %s", BYTES_ARGS(endpoint),
                         zmq_strerror(error), advice);
}

door_t *door_new(loop_t *loop, const char *endpoints, const key_pair_t *keys,
                 const door_handlers_t *handlers, void *arg, problem_t *problem)
{
    door_t *door = NEW(door_t);
    door->handlers = handlers;
    door->arg = arg;
    bool ready = make_sockets(door, keys) ||
                 FAIL(problem, "cannot make a CurveZMQ socket: %s", zmq_strerror(errno));
    for (bytes_t rest = bytes_of(endpoints); ready && rest.size;)
        ready = listen_on(door, bytes_take_item(&rest), problem);
    if (!ready) {
        door_destroy(&door);
        return NULL;
    }
    door->watches[0] = loop_watch_socket(loop, door->router, on_messages, door);
    door->watches[1] = loop_watch_socket(loop, door->monitor, on_events, door);
    door->watches[2] = loop_watch_socket(loop, door->zap, on_zap, door);
    return door;
}

void door_destroy(door_t **door_p)
{
    door_t *door = *door_p;
    if (!door)
        return;
    for (size_t i = 0; i < COUNT_OF(door->watches); i++)
        watch_destroy(&door->watches[i]);
    wire_close(&door->router, &door->monitor);
    if (door->zap)
        zmq_close(door->zap);
    zmq_ctx_term(door->context);
    for (size_t fd = 0; fd < door->socket_count; fd++)
        free(door->sockets[fd].dismissed);
    free(door->sockets);
    free(door);
    *door_p = NULL;
}

const char *door_endpoint(const door_t *door)
{
    return door->endpoint;
}
