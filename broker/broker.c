#include "broker/broker.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "broker/hello.h"
#include "broker/router.h"
#include "broker/stats.h"
#include "conf/state_dir.h"

#define KEY_CHECK_PERIOD MILLISECONDS(250)

struct broker {
    const settings_t *settings;
    curve_key_t public_key;
    auth_t *auth;
    uint64_t generation; /* of the keys that connections were last checked against */
    nanos_t keys_checked_at;
    nanos_t warned_at;
    listener_t *listener;
    connections_t *connections;
    servers_t *servers;
    router_t *router;
    stats_t *stats;
    bool leaving;
};

static bool admits(void *arg, const curve_key_t *key, const char *address, nanos_t now)
{
    broker_t *broker = arg;
    auth_refresh(broker->auth, now); /* so that a change to the keys takes effect at once */
    bool known = auth_find(broker->auth, key) != NULL;
    if (!known)
        log_at(log_sparingly(&broker->warned_at, now), "refused an unknown key from %s", address);
    return known;
}

static void greet(broker_t *broker, const sender_t *sender, const incoming_t *incoming, nanos_t now)
{
    if (broker->leaving) {
        listener_close(broker->listener, sender, STATUS_UNAVAILABLE, "the broker is shutting down");
        return;
    }
    const message_t *hello = &incoming->message;
    curve_key_t key;
    const grant_t *grant =
        curve_key_parse(sender->key, &key) ? auth_find(broker->auth, &key) : NULL;
    problem_t problem;
    status_t status = hello_check(broker->settings, connections_count(broker->connections), grant,
                                  incoming, &problem);
    if (status != STATUS_OK) {
        log_at(log_sparingly(&broker->warned_at, now), "turned away a connection: %s",
               problem.text);
        listener_close(broker->listener, sender, status, problem.text);
        return;
    }
    if (!listener_keep(broker->listener, sender->fd))
        return;

    connection_t *connection = connections_add(broker->connections, sender, grant);
    connection_send(connection, &(message_t){
                                    .type = MESSAGE_WELCOME,
                                    .version = PROTOCOL_VERSION,
                                    .features = bytes_of(FEATURES),
                                    .window = (uint64_t)broker->settings->broker.max_in_flight,
                                    .max_request = (uint64_t)broker->settings->broker.max_request,
                                });
    if (connection->grant.role == ROLE_WORKER) {
        worker_t *worker = worker_new(connection, hello, now);
        servers_add_worker(broker->servers, hello->server, worker, now);
        log_info("worker %s joined server %s", connection->grant.name, worker->server->name);
        router_rebalance(broker->router, worker->server, now);
    }
}

static bool from_worker(broker_t *broker, worker_t *worker, const message_t *message, nanos_t now)
{
    worker_heard(worker, now);
    switch (message->type) {
    case MESSAGE_REPLY:
        router_reply(broker->router, worker, message, now);
        return true;
    case MESSAGE_CHUNK:
        router_chunk(broker->router, worker, message, now);
        return true;
    case MESSAGE_REPORT:
        if (worker_update(worker, message))
            router_rebalance(broker->router, worker->server, now);
        totals_add_report(&worker->server->totals, worker->instance, worker->metrics, now);
        return true;
    case MESSAGE_LEAVE:
        worker->leaving_since = MIN(worker->leaving_since, now);
        worker->server->last_served = now;
        return true;
    default:
        return false;
    }
}

static bool from_client(broker_t *broker, connection_t *client, const message_t *message,
                        nanos_t now)
{
    switch (message->type) {
    case MESSAGE_QUERY:
    case MESSAGE_VERSIONS:
    case MESSAGE_CALL:
        router_request(broker->router, client, message, now);
        return true;
    case MESSAGE_STATUS:
        stats_request(broker->stats, client, message, now);
        return true;
    case MESSAGE_CANCEL:
        router_cancel(broker->router, client, message->id);
        stats_cancel(broker->stats, client, message->id);
        return true;
    case MESSAGE_CREDIT:
        router_credit(broker->router, client, message, now);
        return true;
    default:
        return false;
    }
}

static void from_anyone(connection_t *connection, const message_t *message)
{
    if (message->type == MESSAGE_PING) {
        connection_send(connection, &(message_t){.type = MESSAGE_PONG});
    } else if (message->type == MESSAGE_UNKNOWN) {
        if (message->id)
            connection_refuse(connection, message->id, STATUS_UNSUPPORTED,
                              "the broker does not know this request");
    } else if (message->type == MESSAGE_BYE) {
        connection_lose(connection);
    } else if (message->type == MESSAGE_HELLO || message->type == MESSAGE_WELCOME) {
        connection_close(connection, STATUS_BAD_QUERY, "the greeting is over");
    } else if (message->type != MESSAGE_PONG) {
        connection_close(connection, STATUS_DENIED, "that message is not for this role to send");
    }
}

static void received(void *arg, const sender_t *sender, const incoming_t *incoming, nanos_t now)
{
    broker_t *broker = arg;
    const message_t *message = &incoming->message;
    connection_t *connection = connections_by_route(broker->connections, sender->route);
    /* A peer may choose its routing id, so a new connection can reuse that of an old one. */
    if (connection &&
        (connection->fd != sender->fd || strcmp(connection->key.text, sender->key) != 0)) {
        connection_lose(connection);
        connection = NULL;
    }
    if (!connection)
        greet(broker, sender, incoming, now);
    else if (!incoming->well_formed)
        connection_close(connection, STATUS_BAD_QUERY,
                         "a message was malformed, or its header was over 64 KB");
    else if (connection->worker ? !from_worker(broker, connection->worker, message, now)
                                : !from_client(broker, connection, message, now))
        from_anyone(connection, message);
}

static void closed(void *arg, int fd)
{
    broker_t *broker = arg;
    connections_lose_fd(broker->connections, fd);
}

static void remove_worker(broker_t *broker, worker_t **worker_p, nanos_t now)
{
    worker_t *worker = *worker_p;
    log_at(worker_is_leaving(worker) || broker->leaving ? LEVEL_INFO : LEVEL_WARNING,
           "worker %s left server %s, holding %zu requests", worker->connection->grant.name,
           worker->server->name, worker->connection->pending_count);
    servers_remove_worker(broker->servers, worker);
    router_forget_worker(broker->router, worker, now);
    worker_destroy(worker_p);
}

static void after_batch(void *arg, nanos_t now)
{
    broker_t *broker = arg;
    for (connection_t *connection; (connection = connections_first_lost(broker->connections));) {
        if (connection->worker)
            remove_worker(broker, &connection->worker, now);
        else
            router_forget_client(broker->router, connection);
        connections_remove(broker->connections, &connection);
    }
    stats_flush(broker->stats, now);
}

static void enforce_keys(broker_t *broker, nanos_t now)
{
    broker->generation = auth_generation(broker->auth);
    connection_t *connection;
    TAILQ_FOREACH(connection, connections_all(broker->connections), in_connections) {
        const grant_t *grant = auth_find(broker->auth, &connection->grant.public_key);
        if (!grant || !grant_equal(grant, &connection->grant))
            connection_close(connection, STATUS_DENIED, "the key has been revoked");
    }
    after_batch(broker, now);
    servers_follow_keys(broker->servers, broker->auth, now);
}

static void check_worker(worker_t *worker, nanos_t now)
{
    connection_t *connection = worker->connection;
    heartbeat_verdict_t verdict = heartbeat_check(&worker->heartbeat, connection->fd, now);
    if (worker_is_leaving(worker) && connection->pending_count == 0)
        connection_close(connection, STATUS_OK, "the worker has finished");
    else if (verdict == HEARTBEAT_DEAD)
        connection_close(connection, STATUS_UNAVAILABLE, "the worker went silent");
    else if (verdict == HEARTBEAT_SEND_PING)
        connection_send(connection, &(message_t){.type = MESSAGE_PING});
}

void broker_tick(broker_t *broker, nanos_t now)
{
    if (now >= broker->keys_checked_at + KEY_CHECK_PERIOD) {
        broker->keys_checked_at = now;
        auth_refresh(broker->auth, now);
    }
    if (broker->generation != auth_generation(broker->auth))
        enforce_keys(broker, now);

    worker_t *worker;
    TAILQ_FOREACH(worker, servers_workers(broker->servers), in_servers)
        check_worker(worker, now);
    router_tick(broker->router, now);
    listener_tick(broker->listener, now);
    after_batch(broker, now);
}

void broker_leave(broker_t *broker, nanos_t now)
{
    router_leave(broker->router, now);
    broker->leaving = true;
    connection_t *connection;
    TAILQ_FOREACH(connection, connections_all(broker->connections), in_connections)
        connection_send(connection, &(message_t){.type = MESSAGE_LEAVE});
}

bool broker_is_idle(const broker_t *broker)
{
    return router_is_idle(broker->router) && stats_is_idle(broker->stats);
}

const char *broker_endpoint(const broker_t *broker)
{
    return listener_endpoint(broker->listener);
}

const curve_key_t *broker_public_key(const broker_t *broker)
{
    return &broker->public_key;
}

void broker_admit(broker_t *broker, const grant_t *grant, nanos_t now)
{
    auth_add_local(broker->auth, grant);
    enforce_keys(broker, now);
}

broker_t *broker_new(loop_t *loop, const settings_t *settings, problem_t *problem)
{
    static const listener_handlers_t handlers = {admits, received, closed, after_batch};
    broker_t *broker = NEW(broker_t);
    broker->settings = settings;
    broker->keys_checked_at = broker->warned_at = LONG_AGO;

    state_dir_t *state = state_dir_open(settings, true, problem);
    if (state) {
        const key_pair_t *keys = state_dir_broker_keys(state);
        broker->public_key = keys->public_key;
        broker->listener =
            listener_new(loop, settings->broker.listen, keys, &handlers, broker, problem);
    }
    state_dir_close(&state);
    if (!broker->listener) {
        broker_destroy(&broker);
        return NULL;
    }
    broker->auth = auth_new(settings);
    broker->connections = connections_new(settings, broker->listener);
    broker->servers = servers_new();
    broker->router = router_new(settings, broker->connections, broker->servers, clock_now());
    broker->stats = stats_new(settings, broker->connections, broker->servers);
    return broker;
}

void broker_destroy(broker_t **broker_p)
{
    broker_t *broker = *broker_p;
    if (!broker)
        return;
    stats_destroy(&broker->stats);
    router_destroy(&broker->router);
    connections_destroy(&broker->connections);
    servers_destroy(&broker->servers);
    listener_destroy(&broker->listener);
    auth_destroy(&broker->auth);
    free(broker);
    *broker_p = NULL;
}
