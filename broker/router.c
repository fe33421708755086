#include "broker/router.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "proto/query.h"

enum { ATTEMPTS_MAX = 6 };

/* The worker's deadline comes first, since it knows more about the cause. */
#define WORKER_GRACE MILLISECONDS(25)

typedef struct pending pending_t;
struct pending {
    uint64_t id; /* new for each attempt, so that an earlier one's replies find nothing */
    connection_t *client;
    connection_t *worker; /* NULL while it waits for one */
    TAILQ_ENTRY(pending) in_client;
    TAILQ_ENTRY(pending) in_worker; /* or in the router's `waiting` */

    message_t request; /* the client's; its bytes are stored behind the struct */
    size_t size;
    nanos_t deadline;
    uint64_t hash; /* of the burp client's name */
    bool for_primary;
    bool streaming; /* some of the reply has been passed on */
    int attempts;
};

struct router {
    const settings_t *settings;
    connections_t *connections;
    servers_t *servers;
    nanos_t started_at;
    zhashx_t *sent; /* by id */
    pending_list_t waiting;
    uint64_t last_id;
    size_t size;
    nanos_t next_deadline; /* none is earlier */
};

router_t *router_new(const settings_t *settings, connections_t *connections, servers_t *servers,
                     nanos_t now)
{
    router_t *router = NEW(router_t);
    router->settings = settings;
    router->connections = connections;
    router->servers = servers;
    router->started_at = now;
    router->sent = table_by_number();
    router->next_deadline = NEVER;
    TAILQ_INIT(&router->waiting);
    return router;
}

/* Takes the pending from its worker, which has finished with it, and leaves it waiting. */
static void release(router_t *router, pending_t *pending)
{
    if (!pending->worker)
        return;
    zhashx_delete(router->sent, &pending->id);
    TAILQ_REMOVE(&pending->worker->requests, pending, in_worker);
    pending->worker->pending_count--;
    pending->worker = NULL;
    TAILQ_INSERT_TAIL(&router->waiting, pending, in_worker);
}

/* As release, for a worker that is still at it. */
static void withdraw(router_t *router, pending_t *pending)
{
    if (pending->worker)
        connection_send(
            pending->worker,
            &(message_t){.type = MESSAGE_CANCEL, .id = pending->id, .caller = pending->client->id});
    release(router, pending);
}

static void finish(router_t *router, pending_t *pending)
{
    release(router, pending);
    TAILQ_REMOVE(&router->waiting, pending, in_worker);
    TAILQ_REMOVE(&pending->client->requests, pending, in_client);
    pending->client->pending_count--;
    router->size -= pending->size;
    free(pending);
}

void router_destroy(router_t **router)
{
    if (!*router)
        return;
    for (pending_t *pending; (pending = zhashx_first((*router)->sent));)
        release(*router, pending);
    TAILQ_FOREACH_SAFE(pending, &(*router)->waiting, in_worker)
        finish(*router, pending);
    zhashx_destroy(&(*router)->sent);
    free(*router);
    *router = NULL;
}

static void fail(router_t *router, pending_t *pending, status_t status, const char *text)
{
    connection_refuse(pending->client, pending->request.id, status, text);
    withdraw(router, pending);
    finish(router, pending);
}

static void hand_over(router_t *router, pending_t *pending, connection_t *worker, nanos_t now)
{
    TAILQ_REMOVE(&router->waiting, pending, in_worker);
    TAILQ_INSERT_TAIL(&worker->requests, pending, in_worker);
    worker->pending_count++;
    pending->worker = worker;
    pending->id = ++router->last_id;
    pending->streaming = false;
    pending->attempts++;
    zhashx_insert(router->sent, &pending->id, pending);
    credit_charge(&pending->client->credit, worker->id, 0);
    connection_send(worker, &(message_t){
                                .type = pending->request.type,
                                .id = pending->id,
                                .caller = pending->client->id,
                                .query = pending->request.query,
                                .timeout_ms = MAX(to_milliseconds(pending->deadline - now), 1),
                                .max_age_ms = pending->request.max_age_ms,
                                .priority = pending->request.priority,
                            });
}

static problem_t why_unserved(const router_t *router, const pending_t *pending)
{
    problem_t problem;
    const server_t *server = servers_find(router->servers, pending->request.server);
    if (server) {
        problem_set(&problem, "no worker is ready for the server %s", server->name);
        return problem;
    }
    problem_set(&problem, "no worker has announced a server named %.*s",
                BYTES_ARGS(pending->request.server));
    const char *joint = ". This key can ask: ";
    TAILQ_FOREACH(server, router->servers, in_servers) {
        if (grant_covers(&pending->client->grant, bytes_of(server->name))) {
            problem_set(&problem, "%s%s%s", problem.text, joint, server->name);
            joint = ", ";
        }
    }
    return problem;
}

/* Finds a waiting pending its worker, or leaves it to wait, or ends it. */
static void place(router_t *router, pending_t *pending, nanos_t now)
{
    const server_t *server = servers_find(router->servers, pending->request.server);
    connection_t *worker = !server                ? NULL
                           : pending->for_primary ? server_primary(server)
                                                  : server_choose(server, pending->hash);
    nanos_t down_since = server ? server->last_served : router->started_at;
    bool may_wait = !pending->request.no_wait;

    if (pending->attempts >= ATTEMPTS_MAX)
        fail(router, pending, STATUS_UNAVAILABLE,
             "one worker after another was lost with this request");
    else if (worker && (worker->worker.ready || may_wait))
        hand_over(router, pending, worker, now);
    else if (!may_wait || now >= down_since + OUTAGE_GRACE)
        fail(router, pending, STATUS_UNAVAILABLE, why_unserved(router, pending).text);
}

static status_t check_limits(const router_t *router, const connection_t *client,
                             const message_t *request, problem_t *problem)
{
    const settings_t *settings = router->settings;
    if (request->query.size > (size_t)settings->broker.max_request) {
        problem_set(problem, "the query has %zu bytes, and the broker's max_request is %" PRId64,
                    request->query.size, settings->broker.max_request);
        return STATUS_TOO_LARGE;
    }
    if (client->pending_count >= (size_t)settings->broker.max_in_flight) {
        problem_set(problem, "this connection has reached the broker's max_in_flight of %" PRId64,
                    settings->broker.max_in_flight);
        return STATUS_BUSY;
    }
    if (router->size >= (size_t)settings->broker.max_pending) {
        problem_set(problem,
                    "unanswered requests fill the broker's max_pending of %" PRId64 " bytes",
                    settings->broker.max_pending);
        return STATUS_BUSY;
    }
    return STATUS_OK;
}

static status_t check(const router_t *router, const connection_t *client, const message_t *request,
                      query_t *query, problem_t *problem)
{
    status_t status = check_limits(router, client, request, problem);
    if (status != STATUS_OK)
        return status;
    if (!value_name(request->server, problem)) {
        problem_set(problem, "that is not the name of a server");
        return STATUS_BAD_QUERY;
    }
    if (!grant_covers(&client->grant, request->server)) {
        problem_set(problem, "the key %s may not ask the server %.*s, only: %s", client->grant.name,
                    BYTES_ARGS(request->server), client->grant.servers);
        return STATUS_DENIED;
    }
    *query = (query_t){.kind = QUERY_CLIENTS};
    bool valid = request->type != MESSAGE_QUERY || query_parse(query, request->query, problem);
    return valid ? STATUS_OK : STATUS_BAD_QUERY;
}

static bytes_t store(char **place, bytes_t bytes)
{
    bytes_t copy = {*place, bytes.size};
    if (bytes.size)
        *place = mempcpy(*place, bytes.data, bytes.size);
    return copy;
}

void router_request(router_t *router, connection_t *client, const message_t *message, nanos_t now)
{
    message_t request = {
        .type = message->type,
        .id = message->id,
        .server = message->server.size ? message->server : grant_default_server(&client->grant),
        .query = message->query,
        .max_age_ms = message->max_age_ms,
        .priority = message_priority(message_is_background(message)),
        .no_wait = message->no_wait,
    };
    query_t query;
    problem_t problem;
    status_t status = check(router, client, &request, &query, &problem);
    if (status != STATUS_OK) {
        connection_refuse(client, request.id, status, problem.text);
        return;
    }

    size_t size = sizeof(pending_t) + request.server.size + request.query.size;
    pending_t *pending = must(malloc(size));
    char *behind = (char *)(pending + 1);
    request.server = store(&behind, request.server);
    request.query = store(&behind, request.query);
    *pending = (pending_t){
        .client = client,
        .request = request,
        .size = size,
        .deadline = now + message_timeout(message),
        .hash = servers_hash(query.client),
        .for_primary = query.kind == QUERY_CLIENTS,
    };
    TAILQ_INSERT_TAIL(&client->requests, pending, in_client);
    TAILQ_INSERT_TAIL(&router->waiting, pending, in_worker);
    client->pending_count++;
    router->size += size;
    router->next_deadline = MIN(router->next_deadline, pending->deadline);
    place(router, pending, now);
}

void router_cancel(router_t *router, connection_t *client, uint64_t id)
{
    pending_t *pending = TAILQ_FIRST(&client->requests);
    while (pending && pending->request.id != id)
        pending = TAILQ_NEXT(pending, in_client);
    if (pending)
        fail(router, pending, STATUS_CANCELLED, "the request was cancelled");
}

static void give_credit(connection_t *worker, uint64_t caller, uint64_t bytes)
{
    if (worker && bytes)
        connection_send(worker,
                        &(message_t){.type = MESSAGE_CREDIT, .caller = caller, .bytes = bytes});
}

void router_credit(router_t *router, connection_t *client, uint64_t bytes)
{
    for (unacked_t paid; (paid = credit_share(&client->credit, &bytes)).bytes;)
        give_credit(connections_by_id(router->connections, paid.worker), client->id, paid.bytes);
}

/* Whether another worker may do better. One that hasn't seen a new client yet can't find it,
 * though the worker that lists clients may have shown it. */
static bool deserves_retry(pending_t *pending, status_t status)
{
    if (status != STATUS_UNAVAILABLE && status != STATUS_NOT_FOUND)
        return false;
    const connection_t *primary = server_primary(pending->worker->worker.server);
    if (!primary || primary == pending->worker || !primary->worker.ready ||
        pending->attempts + 1 >= ATTEMPTS_MAX)
        return false;
    pending->for_primary |= status == STATUS_NOT_FOUND;
    return true;
}

void router_reply(router_t *router, connection_t *worker, const message_t *reply, nanos_t now)
{
    pending_t *pending = zhashx_lookup(router->sent, &reply->id);
    if (!pending || pending->worker != worker) {
        give_credit(worker, reply->caller, reply->payload.size); /* nobody will read it */
        return;
    }
    status_t status = status_parse(reply->status);
    if (deserves_retry(pending, status)) {
        release(router, pending);
        place(router, pending, now);
        return;
    }

    connection_send(pending->client, &(message_t){
                                         .type = MESSAGE_REPLY,
                                         .id = pending->request.id,
                                         .status = reply->status,
                                         .text = reply->text,
                                         .age_ms = reply->age_ms,
                                         .size = reply->size,
                                         .offset = reply->offset,
                                         .payload = reply->payload,
                                     });
    credit_charge(&pending->client->credit, worker->id, reply->payload.size);
    pending->streaming = true;
    if (status != STATUS_OK || reply->offset + reply->payload.size >= reply->size)
        finish(router, pending);
}

static void place_waiting(router_t *router, nanos_t now)
{
    TAILQ_FOREACH_SAFE(pending, &router->waiting, in_worker)
        place(router, pending, now);
}

void router_rebalance(router_t *router, server_t *server, nanos_t now)
{
    const connection_t *best = server_primary(server);
    bool has_ready = best && best->worker.ready;
    connection_t *worker;
    TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
        if (worker->worker.ready)
            continue;
        TAILQ_FOREACH_SAFE(pending, &worker->requests, in_worker)
            if ((has_ready || pending->request.no_wait) && !pending->streaming &&
                pending->attempts + 1 < ATTEMPTS_MAX)
                withdraw(router, pending);
    }
    place_waiting(router, now);
}

static void forget_client(router_t *router, connection_t *client)
{
    TAILQ_FOREACH_SAFE(pending, &client->requests, in_client)
        finish(router, pending);
    for (size_t i = 0; i < client->credit.count; i++) {
        connection_t *worker =
            connections_by_id(router->connections, client->credit.unacked[i].worker);
        if (worker)
            connection_send(worker, &(message_t){.type = MESSAGE_GONE, .caller = client->id});
    }
}

void router_forget(router_t *router, connection_t *connection, nanos_t now)
{
    if (!connection->worker.server) {
        forget_client(router, connection);
        return;
    }
    TAILQ_FOREACH_SAFE(pending, &connection->requests, in_worker)
        release(router, pending);
    connection_t *client;
    TAILQ_FOREACH(client, connections_all(router->connections), in_connections)
        credit_forget(&client->credit, connection->id);
    place_waiting(router, now);
}

static void expire(router_t *router, connection_t *client, nanos_t now)
{
    TAILQ_FOREACH_SAFE(pending, &client->requests, in_client) {
        if (now < pending->deadline + (pending->worker ? WORKER_GRACE : 0))
            router->next_deadline = MIN(router->next_deadline, pending->deadline);
        else if (pending->worker)
            fail(router, pending, STATUS_TIMEOUT, "the worker did not answer in time");
        else
            fail(router, pending, STATUS_TIMEOUT, why_unserved(router, pending).text);
    }
}

void router_tick(router_t *router, nanos_t now)
{
    place_waiting(router, now);
    if (now < router->next_deadline)
        return;
    router->next_deadline = NEVER;
    connection_t *connection;
    TAILQ_FOREACH(connection, connections_all(router->connections), in_connections)
        if (!connection->worker.server)
            expire(router, connection, now);
}

bool router_is_idle(const router_t *router)
{
    return router->size == 0;
}
