#include "broker/relay.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "proto/query.h"

enum { ATTEMPTS_MAX = 6 };

/* The worker's deadline comes first, since it knows more about the cause. */
#define WORKER_GRACE MILLISECONDS(25)

typedef struct flight flight_t;
struct flight {
    uint64_t id; /* new for each attempt, so that an earlier one's replies find nothing */
    peer_t *client;
    peer_t *worker; /* NULL while it waits for one */
    TAILQ_ENTRY(flight) in_client;
    TAILQ_ENTRY(flight) in_worker; /* or in the relay's `waiting` */

    message_t request; /* the client's; its bytes are stored behind the struct */
    size_t size;
    nanos_t deadline;
    uint64_t hash; /* of the burp client's name */
    bool for_lister;
    bool streaming; /* some of the reply has been passed on */
    int attempts;
};

struct relay {
    const settings_t *settings;
    peers_t *peers;
    servers_t *servers;
    nanos_t started_at;
    zhashx_t *sent; /* by id */
    flight_list_t waiting;
    uint64_t last_id;
    size_t size;
    nanos_t next_deadline; /* none is earlier */
};

relay_t *relay_new(const settings_t *settings, peers_t *peers, servers_t *servers, nanos_t now)
{
    relay_t *relay = NEW(relay_t);
    relay->settings = settings;
    relay->peers = peers;
    relay->servers = servers;
    relay->started_at = now;
    relay->sent = table_by_number();
    relay->next_deadline = NEVER;
    TAILQ_INIT(&relay->waiting);
    return relay;
}

/* Takes the flight from its worker, which has finished with it, and leaves it waiting. */
static void release(relay_t *relay, flight_t *flight)
{
    if (!flight->worker)
        return;
    zhashx_delete(relay->sent, &flight->id);
    TAILQ_REMOVE(&flight->worker->flights, flight, in_worker);
    flight->worker->flight_count--;
    flight->worker = NULL;
    TAILQ_INSERT_TAIL(&relay->waiting, flight, in_worker);
}

/* As release, for a worker that is still at it. */
static void withdraw(relay_t *relay, flight_t *flight)
{
    if (flight->worker)
        peer_send(
            flight->worker,
            &(message_t){.type = MESSAGE_CANCEL, .id = flight->id, .caller = flight->client->id});
    release(relay, flight);
}

static void finish(relay_t *relay, flight_t *flight)
{
    release(relay, flight);
    TAILQ_REMOVE(&relay->waiting, flight, in_worker);
    TAILQ_REMOVE(&flight->client->flights, flight, in_client);
    flight->client->flight_count--;
    relay->size -= flight->size;
    free(flight);
}

void relay_destroy(relay_t **relay)
{
    if (!*relay)
        return;
    for (flight_t *flight; (flight = zhashx_first((*relay)->sent));)
        release(*relay, flight);
    TAILQ_FOREACH_SAFE(flight, &(*relay)->waiting, in_worker)
        finish(*relay, flight);
    zhashx_destroy(&(*relay)->sent);
    free(*relay);
    *relay = NULL;
}

static void fail(relay_t *relay, flight_t *flight, status_t status, const char *text)
{
    peer_refuse(flight->client, flight->request.id, status, text);
    withdraw(relay, flight);
    finish(relay, flight);
}

static void hand_over(relay_t *relay, flight_t *flight, peer_t *worker, nanos_t now)
{
    TAILQ_REMOVE(&relay->waiting, flight, in_worker);
    TAILQ_INSERT_TAIL(&worker->flights, flight, in_worker);
    worker->flight_count++;
    flight->worker = worker;
    flight->id = ++relay->last_id;
    flight->streaming = false;
    flight->attempts++;
    zhashx_insert(relay->sent, &flight->id, flight);
    ledger_owe(&flight->client->ledger, worker->id, 0);
    peer_send(worker, &(message_t){
                          .type = flight->request.type,
                          .id = flight->id,
                          .caller = flight->client->id,
                          .query = flight->request.query,
                          .timeout_ms = MAX(to_milliseconds(flight->deadline - now), 1),
                          .max_age_ms = flight->request.max_age_ms,
                          .priority = flight->request.priority,
                      });
}

static problem_t why_unserved(const relay_t *relay, const flight_t *flight)
{
    problem_t problem;
    const server_t *server = servers_find(relay->servers, flight->request.server);
    if (server) {
        problem_set(&problem, "no worker is ready for the server %s", server->name);
        return problem;
    }
    problem_set(&problem, "no worker has announced a server named %.*s",
                BYTES_ARGS(flight->request.server));
    const char *joint = ". This key can ask: ";
    TAILQ_FOREACH(server, relay->servers, in_servers) {
        if (grant_covers(&flight->client->grant, bytes_of(server->name))) {
            problem_set(&problem, "%s%s%s", problem.text, joint, server->name);
            joint = ", ";
        }
    }
    return problem;
}

/* Finds a waiting flight its worker, or leaves it to wait, or ends it. */
static void place(relay_t *relay, flight_t *flight, nanos_t now)
{
    const server_t *server = servers_find(relay->servers, flight->request.server);
    peer_t *worker = !server              ? NULL
                     : flight->for_lister ? server_lister(server)
                                          : server_choose(server, flight->hash);
    nanos_t down_since = server ? server->last_served : relay->started_at;
    bool may_wait = !flight->request.no_wait;

    if (flight->attempts >= ATTEMPTS_MAX)
        fail(relay, flight, STATUS_UNAVAILABLE,
             "one worker after another was lost with this request");
    else if (worker && (worker->worker.ready || may_wait))
        hand_over(relay, flight, worker, now);
    else if (!may_wait || now >= down_since + OUTAGE_PATIENCE)
        fail(relay, flight, STATUS_UNAVAILABLE, why_unserved(relay, flight).text);
}

static status_t check_limits(const relay_t *relay, const peer_t *client, const message_t *request,
                             problem_t *problem)
{
    const settings_t *settings = relay->settings;
    if (request->query.size > (size_t)settings->broker.max_request) {
        problem_set(problem, "the query has %zu bytes, and the broker's max_request is %" PRId64,
                    request->query.size, settings->broker.max_request);
        return STATUS_TOO_LARGE;
    }
    if (client->flight_count >= (size_t)settings->broker.max_in_flight) {
        problem_set(problem, "this connection has reached the broker's max_in_flight of %" PRId64,
                    settings->broker.max_in_flight);
        return STATUS_BUSY;
    }
    if (relay->size >= (size_t)settings->broker.max_pending) {
        problem_set(problem,
                    "unanswered requests fill the broker's max_pending of %" PRId64 " bytes",
                    settings->broker.max_pending);
        return STATUS_BUSY;
    }
    return STATUS_OK;
}

static status_t check(const relay_t *relay, const peer_t *client, const message_t *request,
                      query_t *query, problem_t *problem)
{
    status_t status = check_limits(relay, client, request, problem);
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

void relay_request(relay_t *relay, peer_t *client, const message_t *message, nanos_t now)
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
    status_t status = check(relay, client, &request, &query, &problem);
    if (status != STATUS_OK) {
        peer_refuse(client, request.id, status, problem.text);
        return;
    }

    size_t size = sizeof(flight_t) + request.server.size + request.query.size;
    flight_t *flight = must(malloc(size));
    char *behind = (char *)(flight + 1);
    request.server = store(&behind, request.server);
    request.query = store(&behind, request.query);
    *flight = (flight_t){
        .client = client,
        .request = request,
        .size = size,
        .deadline = now + message_timeout(message),
        .hash = servers_hash(query.client),
        .for_lister = query.kind == QUERY_CLIENTS,
    };
    TAILQ_INSERT_TAIL(&client->flights, flight, in_client);
    TAILQ_INSERT_TAIL(&relay->waiting, flight, in_worker);
    client->flight_count++;
    relay->size += size;
    relay->next_deadline = MIN(relay->next_deadline, flight->deadline);
    place(relay, flight, now);
}

void relay_cancel(relay_t *relay, peer_t *client, uint64_t id)
{
    flight_t *flight = TAILQ_FIRST(&client->flights);
    while (flight && flight->request.id != id)
        flight = TAILQ_NEXT(flight, in_client);
    if (flight)
        fail(relay, flight, STATUS_CANCELLED, "the request was cancelled");
}

static void give_credit(peer_t *worker, uint64_t caller, uint64_t bytes)
{
    if (worker && bytes)
        peer_send(worker, &(message_t){.type = MESSAGE_CREDIT, .caller = caller, .bytes = bytes});
}

void relay_credit(relay_t *relay, peer_t *client, uint64_t bytes)
{
    for (debt_t paid; (paid = ledger_pay(&client->ledger, &bytes)).bytes;)
        give_credit(peers_by_id(relay->peers, paid.worker), client->id, paid.bytes);
}

/* Whether another worker may do better. One that hasn't seen a new client yet can't find it,
 * though the worker that lists clients may have shown it. */
static bool deserves_retry(flight_t *flight, status_t status)
{
    if (status != STATUS_UNAVAILABLE && status != STATUS_NOT_FOUND)
        return false;
    const peer_t *lister = server_lister(flight->worker->worker.server);
    if (!lister || lister == flight->worker || !lister->worker.ready ||
        flight->attempts + 1 >= ATTEMPTS_MAX)
        return false;
    flight->for_lister |= status == STATUS_NOT_FOUND;
    return true;
}

void relay_reply(relay_t *relay, peer_t *worker, const message_t *reply, nanos_t now)
{
    flight_t *flight = zhashx_lookup(relay->sent, &reply->id);
    if (!flight || flight->worker != worker) {
        give_credit(worker, reply->caller, reply->payload.size); /* nobody will read it */
        return;
    }
    status_t status = status_parse(reply->status);
    if (deserves_retry(flight, status)) {
        release(relay, flight);
        place(relay, flight, now);
        return;
    }

    peer_send(flight->client, &(message_t){
                                  .type = MESSAGE_REPLY,
                                  .id = flight->request.id,
                                  .status = reply->status,
                                  .text = reply->text,
                                  .age_ms = reply->age_ms,
                                  .size = reply->size,
                                  .offset = reply->offset,
                                  .payload = reply->payload,
                              });
    ledger_owe(&flight->client->ledger, worker->id, reply->payload.size);
    flight->streaming = true;
    if (status != STATUS_OK || reply->offset + reply->payload.size >= reply->size)
        finish(relay, flight);
}

static void place_waiting(relay_t *relay, nanos_t now)
{
    TAILQ_FOREACH_SAFE(flight, &relay->waiting, in_worker)
        place(relay, flight, now);
}

void relay_rebalance(relay_t *relay, server_t *server, nanos_t now)
{
    const peer_t *best = server_lister(server);
    bool has_ready = best && best->worker.ready;
    peer_t *worker;
    TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
        if (worker->worker.ready)
            continue;
        TAILQ_FOREACH_SAFE(flight, &worker->flights, in_worker)
            if ((has_ready || flight->request.no_wait) && !flight->streaming &&
                flight->attempts + 1 < ATTEMPTS_MAX)
                withdraw(relay, flight);
    }
    place_waiting(relay, now);
}

static void forget_client(relay_t *relay, peer_t *client)
{
    TAILQ_FOREACH_SAFE(flight, &client->flights, in_client)
        finish(relay, flight);
    for (size_t i = 0; i < client->ledger.count; i++) {
        peer_t *worker = peers_by_id(relay->peers, client->ledger.debts[i].worker);
        if (worker)
            peer_send(worker, &(message_t){.type = MESSAGE_GONE, .caller = client->id});
    }
}

void relay_forget(relay_t *relay, peer_t *peer, nanos_t now)
{
    if (!peer->worker.server) {
        forget_client(relay, peer);
        return;
    }
    TAILQ_FOREACH_SAFE(flight, &peer->flights, in_worker)
        release(relay, flight);
    peer_t *client;
    TAILQ_FOREACH(client, peers_all(relay->peers), in_peers)
        ledger_forget(&client->ledger, peer->id);
    place_waiting(relay, now);
}

static void expire(relay_t *relay, peer_t *client, nanos_t now)
{
    TAILQ_FOREACH_SAFE(flight, &client->flights, in_client) {
        if (now < flight->deadline + (flight->worker ? WORKER_GRACE : 0))
            relay->next_deadline = MIN(relay->next_deadline, flight->deadline);
        else if (flight->worker)
            fail(relay, flight, STATUS_TIMEOUT, "the worker did not answer in time");
        else
            fail(relay, flight, STATUS_TIMEOUT, why_unserved(relay, flight).text);
    }
}

void relay_tick(relay_t *relay, nanos_t now)
{
    place_waiting(relay, now);
    if (now < relay->next_deadline)
        return;
    relay->next_deadline = NEVER;
    peer_t *peer;
    TAILQ_FOREACH(peer, peers_all(relay->peers), in_peers)
        if (!peer->worker.server)
            expire(relay, peer, now);
}

bool relay_is_idle(const relay_t *relay)
{
    return relay->size == 0;
}
