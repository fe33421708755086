#include "broker/broker.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "broker/census.h"
#include "broker/relay.h"
#include "conf/state_dir.h"

#define KEY_CHECK_PERIOD MILLISECONDS(250)

struct broker {
    const settings_t *settings;
    curve_key_t public_key;
    access_t *access;
    uint64_t generation; /* of the keys that peers were last held to */
    nanos_t keys_checked_at;
    nanos_t warned_at;
    door_t *door;
    peers_t *peers;
    servers_t servers;
    relay_t *relay;
    census_t *census;
    bool leaving;
};

static bool admits(void *arg, const curve_key_t *key, const char *address, nanos_t now)
{
    broker_t *broker = arg;
    access_refresh(broker->access, now); /* a key works, or stops, the moment it is written */
    bool known = access_find(broker->access, key) != NULL;
    if (!known)
        log_at(log_sparingly(&broker->warned_at, now), "refused an unknown key from %s", address);
    return known;
}

static status_t check_role(const grant_t *grant, const message_t *hello, problem_t *problem)
{
    bool as_worker = bytes_are(hello->role, "worker");
    if (!as_worker && !bytes_are(hello->role, "client")) {
        problem_set(problem, "the role in hello must be client or worker");
        return STATUS_UNSUPPORTED;
    }
    if (as_worker != (grant->role == ROLE_WORKER))
        problem_set(problem, "the key %s has the role %s, so it cannot %s", grant->name,
                    role_name(grant->role), as_worker ? "serve as a worker" : "make requests");
    else if (as_worker && !value_name(hello->server, problem))
        problem_set(problem, "a worker's hello must name its server");
    else if (as_worker && !grant_covers(grant, hello->server))
        problem_set(problem, "the key %s may not serve %.*s, only: %s", grant->name,
                    BYTES_ARGS(hello->server), grant->servers);
    else
        return STATUS_OK;
    return STATUS_DENIED;
}

static status_t check_hello(const broker_t *broker, const grant_t *grant, const parcel_t *parcel,
                            problem_t *problem)
{
    const message_t *hello = &parcel->message;
    int64_t most = broker->settings->broker.max_connections;
    if (!grant) {
        problem_set(problem, "the key has been revoked");
        return STATUS_DENIED;
    }
    if (!parcel->well_formed || hello->type != MESSAGE_HELLO) {
        problem_set(problem, "a connection must start with a well-formed hello");
        return STATUS_BAD_QUERY;
    }
    if (hello->version < PROTOCOL_VERSION) {
        problem_set(problem, "the broker speaks version %d of the protocol", PROTOCOL_VERSION);
        return STATUS_UNSUPPORTED;
    }
    if (broker->leaving) {
        problem_set(problem, "the broker is shutting down");
        return STATUS_UNAVAILABLE;
    }
    /* Clients can't crowd out a worker, nor the administrator who comes to look. */
    if (grant->role == ROLE_CLIENT && peers_count(broker->peers) >= (size_t)most) {
        problem_set(problem, "the broker has reached its max_connections of %" PRId64, most);
        return STATUS_BUSY;
    }
    return check_role(grant, hello, problem);
}

static void greet(broker_t *broker, const sender_t *sender, const parcel_t *parcel, nanos_t now)
{
    const message_t *hello = &parcel->message;
    curve_key_t key;
    const grant_t *grant =
        curve_key_parse(sender->key, &key) ? access_find(broker->access, &key) : NULL;
    problem_t problem;
    status_t status = check_hello(broker, grant, parcel, &problem);
    if (status != STATUS_OK) {
        if (status != STATUS_UNAVAILABLE)
            log_at(log_sparingly(&broker->warned_at, now), "turned away a connection: %s",
                   problem.text);
        door_dismiss(broker->door, sender, status, problem.text);
        return;
    }
    if (!door_is_open(broker->door, sender->fd))
        return;

    peer_t *peer = peers_add(broker->peers, sender, grant);
    peer_send(peer, &(message_t){
                        .type = MESSAGE_WELCOME,
                        .version = PROTOCOL_VERSION,
                        .window = (uint64_t)broker->settings->broker.max_in_flight,
                        .max_request = (uint64_t)broker->settings->broker.max_request,
                    });
    if (grant->role == ROLE_WORKER) {
        peer->worker.instance = hello->instance;
        peer->worker.ready = hello->ready;
        peer->worker.heard_at = now;
        pulse_heard(&peer->worker.pulse, now);
        servers_join(&broker->servers, hello->server, peer, now);
        log_info("worker %s joined server %s", grant->name, peer->worker.server->name);
        relay_rebalance(broker->relay, peer->worker.server, now);
    }
}

static void take_report(broker_t *broker, peer_t *worker, const message_t *report, nanos_t now)
{
    bool turned = !worker->worker.ready != !report->ready;
    worker->worker.ready = report->ready;
    worker->worker.round = MAX(worker->worker.round, report->id);
    free(worker->worker.problem);
    worker->worker.problem = report->text.size ? must_copy(report->text) : NULL;
    json_destroy(&worker->worker.figures);
    worker->worker.figures = report->payload.size ? json_parse(report->payload) : NULL;
    if (turned)
        relay_rebalance(broker->relay, worker->worker.server, now);
}

static bool from_worker(broker_t *broker, peer_t *worker, const message_t *message, nanos_t now)
{
    worker->worker.heard_at = now;
    pulse_heard(&worker->worker.pulse, now);
    switch (message->type) {
    case MESSAGE_REPLY:
        relay_reply(broker->relay, worker, message, now);
        return true;
    case MESSAGE_REPORT:
        take_report(broker, worker, message, now);
        return true;
    case MESSAGE_LEAVE:
        worker->worker.leaving = true;
        worker->worker.server->last_served = now;
        return true;
    default:
        return false;
    }
}

static bool from_client(broker_t *broker, peer_t *client, const message_t *message, nanos_t now)
{
    switch (message->type) {
    case MESSAGE_QUERY:
    case MESSAGE_VERSIONS:
        relay_request(broker->relay, client, message, now);
        return true;
    case MESSAGE_STATUS:
        census_request(broker->census, client, message, now);
        return true;
    case MESSAGE_CANCEL:
        relay_cancel(broker->relay, client, message->id);
        census_cancel(broker->census, client, message->id);
        return true;
    case MESSAGE_CREDIT:
        relay_credit(broker->relay, client, message->bytes);
        return true;
    default:
        return false;
    }
}

static void from_anyone(peer_t *peer, const message_t *message)
{
    if (message->type == MESSAGE_PING) {
        peer_send(peer, &(message_t){.type = MESSAGE_PONG});
    } else if (message->type == MESSAGE_UNKNOWN) {
        if (message->id)
            peer_refuse(peer, message->id, STATUS_UNSUPPORTED,
                        "the broker does not know this request");
    } else if (message->type == MESSAGE_BYE) {
        peer_lose(peer);
    } else if (message->type == MESSAGE_HELLO || message->type == MESSAGE_WELCOME) {
        peer_dismiss(peer, STATUS_BAD_QUERY, "the greeting is over");
    } else if (message->type != MESSAGE_PONG) {
        peer_dismiss(peer, STATUS_DENIED, "that message is not for this role to send");
    }
}

static void received(void *arg, const sender_t *sender, const parcel_t *parcel, nanos_t now)
{
    broker_t *broker = arg;
    const message_t *message = &parcel->message;
    peer_t *peer = peers_by_route(broker->peers, sender->route);
    /* A connection may choose its route, and so take over that of one that has just ended. */
    if (peer && (peer->fd != sender->fd || strcmp(peer->key.text, sender->key) != 0)) {
        peer_lose(peer);
        peer = NULL;
    }
    if (!peer)
        greet(broker, sender, parcel, now);
    else if (!parcel->well_formed)
        peer_dismiss(peer, STATUS_BAD_QUERY,
                     "a message was malformed, or its header was over 64 KB");
    else if (!(peer->worker.server ? from_worker : from_client)(broker, peer, message, now))
        from_anyone(peer, message);
}

static void closed(void *arg, int fd)
{
    broker_t *broker = arg;
    peer_t *peer;
    TAILQ_FOREACH(peer, peers_all(broker->peers), in_peers)
        if (peer->fd == fd)
            peer_lose(peer);
}

static void settle(void *arg, nanos_t now)
{
    broker_t *broker = arg;
    for (peer_t *peer; (peer = peers_first_lost(broker->peers));) {
        if (peer->worker.server) {
            log_at(peer->worker.leaving || broker->leaving ? LEVEL_INFO : LEVEL_WARNING,
                   "worker %s left server %s, holding %zu requests", peer->grant.name,
                   peer->worker.server->name, peer->flight_count);
            servers_part(peer);
        }
        relay_forget(broker->relay, peer, now);
        peers_remove(broker->peers, &peer);
    }
    census_work(broker->census, now);
}

static void hold_peers_to_keys(broker_t *broker, nanos_t now)
{
    broker->generation = access_generation(broker->access);
    peer_t *peer;
    TAILQ_FOREACH(peer, peers_all(broker->peers), in_peers) {
        const grant_t *grant = access_find(broker->access, &peer->grant.public_key);
        if (!grant || grant->role != peer->grant.role ||
            strcmp(grant->servers, peer->grant.servers) != 0)
            peer_dismiss(peer, STATUS_DENIED, "the key has been revoked");
    }
    settle(broker, now);
    servers_learn(&broker->servers, broker->access, now);
}

static void check_worker(peer_t *worker, nanos_t now)
{
    pulse_verdict_t verdict = pulse_check(&worker->worker.pulse, worker->fd, now);
    if (worker->worker.leaving && worker->flight_count == 0)
        peer_dismiss(worker, STATUS_OK, "the worker has finished");
    else if (verdict == PULSE_DEAD)
        peer_dismiss(worker, STATUS_UNAVAILABLE, "the worker went silent");
    else if (verdict == PULSE_SEND_PING)
        peer_send(worker, &(message_t){.type = MESSAGE_PING});
}

void broker_tick(broker_t *broker, nanos_t now)
{
    if (now >= broker->keys_checked_at + KEY_CHECK_PERIOD) {
        broker->keys_checked_at = now;
        access_refresh(broker->access, now);
    }
    if (broker->generation != access_generation(broker->access))
        hold_peers_to_keys(broker, now);

    server_t *server;
    peer_t *worker;
    TAILQ_FOREACH(server, &broker->servers, in_servers)
        TAILQ_FOREACH(worker, &server->workers, worker.in_server)
            check_worker(worker, now);
    relay_tick(broker->relay, now);
    door_tick(broker->door, now);
    settle(broker, now);
}

void broker_leave(broker_t *broker)
{
    broker->leaving = true;
    peer_t *peer;
    TAILQ_FOREACH(peer, peers_all(broker->peers), in_peers)
        peer_send(peer, &(message_t){.type = MESSAGE_LEAVE});
}

bool broker_is_idle(const broker_t *broker)
{
    return relay_is_idle(broker->relay) && census_is_idle(broker->census);
}

const char *broker_endpoint(const broker_t *broker)
{
    return door_endpoint(broker->door);
}

const curve_key_t *broker_public_key(const broker_t *broker)
{
    return &broker->public_key;
}

void broker_admit(broker_t *broker, const grant_t *grant, nanos_t now)
{
    access_add_local(broker->access, grant);
    hold_peers_to_keys(broker, now);
}

broker_t *broker_new(loop_t *loop, const settings_t *settings, problem_t *problem)
{
    static const door_handlers_t handlers = {admits, received, closed, settle};
    broker_t *broker = NEW(broker_t);
    broker->settings = settings;
    broker->keys_checked_at = broker->warned_at = LONG_AGO;
    TAILQ_INIT(&broker->servers);

    state_dir_t *state = state_dir_open(settings, true, problem);
    if (state) {
        const key_pair_t *keys = state_dir_broker_keys(state);
        broker->public_key = keys->public_key;
        broker->door = door_new(loop, settings->broker.listen, keys, &handlers, broker, problem);
    }
    state_dir_close(&state);
    if (!broker->door) {
        broker_destroy(&broker);
        return NULL;
    }
    broker->access = access_new(settings);
    broker->peers = peers_new(settings, broker->door);
    broker->relay = relay_new(settings, broker->peers, &broker->servers, clock_now());
    broker->census = census_new(settings, broker->peers, &broker->servers);
    return broker;
}

void broker_destroy(broker_t **broker_p)
{
    broker_t *broker = *broker_p;
    if (!broker)
        return;
    census_destroy(&broker->census);
    relay_destroy(&broker->relay);
    peers_destroy(&broker->peers);
    servers_clear(&broker->servers);
    door_destroy(&broker->door);
    access_destroy(&broker->access);
    free(broker);
    *broker_p = NULL;
}
