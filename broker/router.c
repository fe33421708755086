#include "broker/router.h"

#include "base/runtime/alloc.h"
#include "broker/balancer.h"
#include "broker/pending.h"
#include "proto/content.h"

enum { ATTEMPTS_MAX = 6 };

/* The broker lets the worker time a request out first, since the worker knows more of the cause. */
#define WORKER_GRACE MILLISECONDS(25)

/* How long a stream may go on once its worker or the broker is stopping. */
#define STREAM_GRACE SECONDS(3)

/* A stream that can be resumed gets none of that once it has been idle for this long. */
#define STREAM_LULL MILLISECONDS(250)

struct router {
    const settings_t *settings;
    connections_t *connections;
    const servers_t *servers;
    pending_table_t table;
    nanos_t started_at;
    nanos_t leaving_since; /* or NEVER */
    nanos_t next_deadline; /* no request has an earlier one */
};

router_t *router_new(const settings_t *settings, connections_t *connections,
                     const servers_t *servers, nanos_t now)
{
    router_t *router = NEW(router_t);
    router->settings = settings;
    router->connections = connections;
    router->servers = servers;
    router->started_at = now;
    router->leaving_since = router->next_deadline = NEVER;
    pending_table_init(&router->table);
    return router;
}

void router_destroy(router_t **router)
{
    if (!*router)
        return;
    pending_table_clear(&(*router)->table);
    free(*router);
    *router = NULL;
}

/* Sends a message about the request to its worker, if it has one. */
static void tell_worker(const pending_t *pending, message_t message)
{
    message.id = pending->id;
    message.caller = pending->client->id;
    if (pending->worker)
        connection_send(pending->worker->connection, &message);
}

/* Cancels the request at its worker, and leaves it waiting for another. */
static void withdraw(router_t *router, pending_t *pending)
{
    tell_worker(pending, (message_t){.type = MESSAGE_CANCEL});
    pending_assign(&router->table, pending, NULL);
}

static void fail(router_t *router, pending_t *pending, status_t status, const char *text)
{
    connection_refuse(pending->client, pending->request.message.id, status, text);
    withdraw(router, pending);
    pending_remove(&router->table, pending);
}

static void start_attempt(router_t *router, pending_t *pending, worker_t *worker, nanos_t now)
{
    pending_assign(&router->table, pending, worker);
    credit_charge(&pending->client->credit, worker->connection->id, 0); /* it is owed a `gone` */
    message_t message = pending->request.message;
    nanos_t time = pending_is_stream(pending) ? pending->request.timeout : pending->deadline - now;
    message.timeout_ms = MAX(to_milliseconds(time), 1);
    message.zstd &= pending->client->is_remote || worker->connection->is_remote;
    tell_worker(pending, message);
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
    for (size_t i = 0; (server = servers_at(router->servers, i)); i++) {
        if (strlen(problem.text) == sizeof problem.text - 1)
            break;
        if (grant_covers(&pending->client->grant, server->key)) {
            problem_set(&problem, "%s%s%s", problem.text, joint, server->name);
            joint = ", ";
        }
    }
    return problem;
}

/* Whether the server has workers that serve, and all its workers are too old for the request. */
static bool needs_upgrade(const server_t *server, const pending_t *pending)
{
    bool served = false;
    const worker_t *worker;
    TAILQ_FOREACH(worker, &server->workers, in_server) {
        if (worker_understands(worker, &pending->request.message))
            return false;
        served |= worker_serves(worker);
    }
    return served && pending->attempts == 0; /* after an attempt, the cause is a lost worker */
}

static worker_t *choose_worker(const server_t *server, const request_t *request)
{
    return request->for_primary ? balancer_primary(server, &request->message)
                                : balancer_choose(server, &request->message, request->hash);
}

/* Gives a waiting request to a worker, or leaves it waiting, or fails it. */
static void place(router_t *router, pending_t *pending, nanos_t now)
{
    const request_t *request = &pending->request;
    const server_t *server = servers_find(router->servers, request->server);
    worker_t *worker = server ? choose_worker(server, request) : NULL;
    nanos_t down_since = server ? server->last_served : router->started_at;

    if (pending->attempts >= ATTEMPTS_MAX) {
        fail(router, pending, STATUS_UNAVAILABLE,
             "one worker after another was lost with this request");
    } else if (worker && (worker->ready || !request->no_wait)) {
        start_attempt(router, pending, worker, now);
    } else if (server && needs_upgrade(server, pending)) {
        problem_t problem;
        problem_set(&problem,
                    "no worker of the server %s has the method %s%s. Upgrade that server's worker",
                    server->name, request->method->name,
                    request->message.limit.size ? " for a key that is limited to some clients"
                                                : "");
        fail(router, pending, STATUS_UNSUPPORTED, problem.text);
    } else if (request->no_wait || now >= down_since + OUTAGE_GRACE) {
        fail(router, pending, STATUS_UNAVAILABLE, why_unserved(router, pending).text);
    }
}

static void place_waiting(router_t *router, nanos_t now)
{
    TAILQ_FOREACH_SAFE(pending, &router->table.waiting, in_worker)
        place(router, pending, now);
}

void router_request(router_t *router, connection_t *client, const message_t *message, nanos_t now)
{
    request_t request;
    problem_t problem;
    status_t status =
        admission_check(router->settings, router->table.size, client, message, &request, &problem);
    if (status != STATUS_OK) {
        connection_refuse(client, message->id, status, problem.text);
        return;
    }
    pending_t *pending = pending_add(&router->table, client, &request, now);
    router->next_deadline = MIN(router->next_deadline, pending->deadline);
    place(router, pending, now);
}

void router_cancel(router_t *router, connection_t *client, uint64_t id)
{
    pending_t *pending = pending_of_client(&router->table, client, id);
    if (pending)
        fail(router, pending, STATUS_CANCELLED, "the request was cancelled");
}

/* Gives a worker credit for a caller's connection. `worker` is NULL if it has gone. */
static void give_credit(connection_t *worker, uint64_t caller, uint64_t bytes)
{
    if (worker && bytes)
        connection_send(worker,
                        &(message_t){.type = MESSAGE_CREDIT, .caller = caller, .bytes = bytes});
}

void router_credit(router_t *router, connection_t *client, const message_t *credit, nanos_t now)
{
    uint64_t bytes = credit->bytes;
    if (credit->id) {
        pending_t *stream = pending_of_client(&router->table, client, credit->id);
        if (stream && pending_is_stream(stream)) {
            stream->deadline = now + stream->request.timeout;
            tell_worker(stream, (message_t){.type = MESSAGE_CREDIT, .bytes = bytes});
        }
        return;
    }
    for (unacked_t share; (share = credit_share(&client->credit, &bytes)).bytes;)
        give_credit(connections_by_id(router->connections, share.worker), client->id, share.bytes);
}

/* Passes a worker's reply or chunk on to the client. */
static void deliver(pending_t *pending, const message_t *message)
{
    connection_send(pending->client, &(message_t){
                                         .type = message->type,
                                         .id = pending->request.message.id,
                                         .status = message->status,
                                         .text = message->text,
                                         .age_ms = message->age_ms,
                                         .size = message->size,
                                         .offset = message->offset,
                                         .plain_size = message->plain_size,
                                         .payload = message->payload,
                                     });
    credit_charge(&pending->client->credit, pending->worker->connection->id, message->payload.size);
    if (message->payload.size)
        pending_note_delivery(pending);
}

/* The client will never see this message, so the broker gives the credit for it. */
static void discard(worker_t *worker, const message_t *message)
{
    give_credit(worker->connection, message->caller, message->payload.size);
}

/* Whether to take the request from its worker by choice. One attempt is kept for a lost worker. */
static bool may_move(const pending_t *pending)
{
    return pending_may_restart(pending) && pending->attempts + 1 < ATTEMPTS_MAX;
}

static bool has_better_worker(const pending_t *pending)
{
    const worker_t *primary = balancer_primary(pending->worker->server, &pending->request.message);
    return primary && primary != pending->worker && primary->ready;
}

/* `not_found` is worth a retry because the primary may have listed a new burp client that this
 * worker has not seen yet. */
static bool deserves_retry(const pending_t *pending, status_t status)
{
    return (status == STATUS_UNAVAILABLE || (status == STATUS_NOT_FOUND && !pending->delivered)) &&
           may_move(pending) && has_better_worker(pending);
}

void router_reply(router_t *router, worker_t *worker, const message_t *reply, nanos_t now)
{
    pending_t *pending = pending_of_worker(&router->table, worker, reply->id);
    if (!pending) {
        discard(worker, reply);
        return;
    }
    status_t status = status_parse(reply->status);
    if (deserves_retry(pending, status)) {
        pending->request.for_primary |= status == STATUS_NOT_FOUND;
        pending_assign(&router->table, pending, NULL);
        place(router, pending, now);
        return;
    }
    deliver(pending, reply);
    if (status != STATUS_OK || reply->offset + content_size(reply) >= reply->size)
        pending_remove(&router->table, pending);
}

void router_chunk(router_t *router, worker_t *worker, const message_t *chunk, nanos_t now)
{
    pending_t *stream = pending_of_worker(&router->table, worker, chunk->id);
    if (!stream || !pending_is_stream(stream)) {
        discard(worker, chunk);
        return;
    }
    stream->deadline = now + stream->request.timeout;
    deliver(stream, chunk);
}

void router_rebalance(router_t *router, const server_t *server, nanos_t now)
{
    worker_t *worker;
    TAILQ_FOREACH(worker, &server->workers, in_server) {
        if (worker->ready)
            continue;
        TAILQ_FOREACH_SAFE(pending, &worker->connection->requests, in_worker)
            if (!pending->delivered && may_move(pending) &&
                (pending->request.no_wait || has_better_worker(pending)))
                withdraw(router, pending);
    }
    place_waiting(router, now);
}

void router_forget_client(router_t *router, connection_t *client)
{
    TAILQ_FOREACH_SAFE(pending, &client->requests, in_client)
        pending_remove(&router->table, pending);
    for (size_t i = 0; i < client->credit.count; i++) {
        connection_t *worker =
            connections_by_id(router->connections, client->credit.unacked[i].worker);
        if (worker)
            connection_send(worker, &(message_t){.type = MESSAGE_GONE, .caller = client->id});
    }
}

/* The request's worker won't finish it. It waits for another if it may be restarted. */
static void fail_over(router_t *router, pending_t *pending, const char *reason)
{
    if (pending_may_restart(pending))
        withdraw(router, pending);
    else
        fail(router, pending, STATUS_UNAVAILABLE, reason);
}

void router_forget_worker(router_t *router, worker_t *worker, nanos_t now)
{
    TAILQ_FOREACH_SAFE(pending, &worker->connection->requests, in_worker)
        fail_over(router, pending, "the worker was lost before it had finished this request");
    connection_t *client;
    TAILQ_FOREACH(client, connections_all(router->connections), in_connections)
        credit_forget(&client->credit, worker->connection->id);
    place_waiting(router, now);
}

void router_leave(router_t *router, nanos_t now)
{
    router->leaving_since = now;
}

static bool is_out_of_grace(const pending_t *stream, nanos_t stopping_since, nanos_t now)
{
    nanos_t idle_since = stream->deadline - stream->request.timeout;
    bool resumes = stream->delivered && (stream->request.method->flags & METHOD_RESUMES);
    return now >= stopping_since + STREAM_GRACE || (resumes && now >= idle_since + STREAM_LULL);
}

/* A stream can last for ever, so it must not hold up a worker or a broker that is stopping. */
static void end_streams(router_t *router, pending_list_t *requests, nanos_t worker_leaving_since,
                        nanos_t now)
{
    nanos_t since = MIN(router->leaving_since, worker_leaving_since);
    if (since == NEVER)
        return;
    TAILQ_FOREACH_SAFE(pending, requests, in_worker) {
        if (!pending_is_stream(pending) || !is_out_of_grace(pending, since, now))
            continue;
        if (since == router->leaving_since)
            fail(router, pending, STATUS_UNAVAILABLE, "the broker stopped before the stream's end");
        else
            fail_over(router, pending, "the worker stopped before the stream's end");
    }
}

static void enforce_stream_grace(router_t *router, nanos_t now)
{
    worker_t *worker;
    TAILQ_FOREACH(worker, servers_workers(router->servers), in_servers)
        end_streams(router, &worker->connection->requests, worker->leaving_since, now);
    end_streams(router, &router->table.waiting, NEVER, now);
}

static problem_t why_late(const router_t *router, const pending_t *pending)
{
    if (!pending->worker)
        return why_unserved(router, pending);
    problem_t problem = {"the worker did not answer in time"};
    if (pending_is_stream(pending))
        problem_set(&problem, "the stream was idle for %g s", to_seconds(pending->request.timeout));
    return problem;
}

static void expire(router_t *router, pending_list_t *requests, nanos_t grace, nanos_t now)
{
    TAILQ_FOREACH_SAFE(pending, requests, in_worker) {
        if (now < pending->deadline + grace)
            router->next_deadline = MIN(router->next_deadline, pending->deadline);
        else
            fail(router, pending, STATUS_TIMEOUT, why_late(router, pending).text);
    }
}

void router_tick(router_t *router, nanos_t now)
{
    enforce_stream_grace(router, now);
    place_waiting(router, now);
    if (now < router->next_deadline)
        return;
    router->next_deadline = NEVER;
    expire(router, &router->table.waiting, 0, now);
    worker_t *worker;
    TAILQ_FOREACH(worker, servers_workers(router->servers), in_servers)
        expire(router, &worker->connection->requests, WORKER_GRACE, now);
}

bool router_is_idle(const router_t *router)
{
    return router->table.size == 0;
}
