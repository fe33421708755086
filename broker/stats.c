#include "broker/stats.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "proto/metrics.h"

#define REPORT_TIMEOUT SECONDS(1)

typedef struct status_request {
    uint64_t client;
    uint64_t id;
    uint64_t round; /* the reports that it waits for */
    nanos_t due;    /* when it stops waiting for them */
    TAILQ_ENTRY(status_request) in_stats;
} status_request_t;

struct stats {
    const settings_t *settings;
    connections_t *connections;
    const servers_t *servers;
    TAILQ_HEAD(, status_request) requests;
    uint64_t round; /* the number of the latest request for reports */
    bool round_wanted;
};

stats_t *stats_new(const settings_t *settings, connections_t *connections, const servers_t *servers)
{
    stats_t *stats = NEW(stats_t);
    stats->settings = settings;
    stats->connections = connections;
    stats->servers = servers;
    TAILQ_INIT(&stats->requests);
    return stats;
}

void stats_destroy(stats_t **stats)
{
    if (!*stats)
        return;
    TAILQ_FOREACH_SAFE(request, &(*stats)->requests, in_stats)
        free(request);
    free(*stats);
    *stats = NULL;
}

void stats_request(stats_t *stats, connection_t *client, const message_t *message, nanos_t now)
{
    if (client->status_count >= (size_t)stats->settings->broker.max_in_flight) {
        connection_refuse(client, message->id, STATUS_BUSY,
                          "this connection has reached the broker's max_in_flight");
        return;
    }
    status_request_t *request = NEW(status_request_t);
    request->client = client->id;
    request->id = message->id;
    request->round = stats->round + 1;
    request->due = now + MIN(REPORT_TIMEOUT, message_timeout(message) / 2);
    TAILQ_INSERT_TAIL(&stats->requests, request, in_stats);
    client->status_count++;
    stats->round_wanted = true;
}

/* `client` is NULL if it has gone. */
static void finish(stats_t *stats, status_request_t *request, connection_t *client)
{
    if (client)
        client->status_count--;
    TAILQ_REMOVE(&stats->requests, request, in_stats);
    free(request);
}

void stats_cancel(stats_t *stats, connection_t *client, uint64_t id)
{
    if (!client->status_count)
        return;
    TAILQ_FOREACH_SAFE(request, &stats->requests, in_stats) {
        if (request->client == client->id && request->id == id) {
            connection_refuse(client, id, STATUS_CANCELLED, "the request was cancelled");
            finish(stats, request, client);
        }
    }
}

/* The status has room for one problem. That of a worker whose data_dir is in order comes first,
 * since it can only be about children, and so is the more urgent. */
static const char *problem_of(const server_t *server)
{
    const char *problem = TAILQ_EMPTY(&server->workers) ? "no worker is connected" : NULL;
    const worker_t *worker;
    TAILQ_FOREACH(worker, &server->workers, in_server) {
        if (worker->problem && !json_integer(worker->metrics, "data_unsaved"))
            return worker->problem;
        problem = problem ? problem : worker->problem;
    }
    return problem;
}

static void write_server(FILE *out, const server_t *server, const grant_t *grant)
{
    metrics_t sum = server->totals.sum;
    size_t workers = 0;
    const char *problem = problem_of(server);
    const worker_t *worker;
    TAILQ_FOREACH(worker, &server->workers, in_server) {
        workers++;
#define X(name, grows, description) \
    sum.name += (grows) ? 0 : (uint64_t)json_integer(worker->metrics, #name);
        METRICS(X)
#undef X
    }
    fprintf(out, "{\"name\":\"%s\",\"workers\":%zu,", server->name, workers);
    metrics_write(out, &sum, *grant->clients ? METRICS_OF_FLEET : NULL);
    fputs(",\"problem\":", out);
    if (problem)
        text_write_json(out, bytes_of(problem));
    fputs(problem ? "}" : "null}", out);
}

static void write_connections(FILE *out, connections_t *connections, const grant_t *grant)
{
    const char *comma = "";
    fputs(",\"connections\":[", out);
    const connection_t *connection;
    TAILQ_FOREACH(connection, connections_all(connections), in_connections) {
        const server_t *server = connection->worker ? connection->worker->server : NULL;
        if (server && !grant_covers(grant, server->key))
            continue;
        fprintf(out, "%s{\"key\":\"%s\",\"role\":\"%s\",\"requests\":%zu", comma,
                connection->grant.name, role_name(connection->grant.role),
                connection->pending_count);
        if (server)
            fprintf(out, ",\"server\":\"%s\"", server->name);
        fputc('}', out);
        comma = ",";
    }
    fputc(']', out);
}

static void answer(const stats_t *stats, connection_t *client, uint64_t id)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    const char *comma = "";
    fprintf(out, "{\"version\":\"" BURPMQ_VERSION "\",\"instance\":%" PRIu64 ",\"servers\":[",
            servers_counted_since(stats->servers));
    const server_t *server;
    for (size_t i = 0; (server = servers_at(stats->servers, i)); i++) {
        if (grant_covers(&client->grant, server->key)) {
            fputs(comma, out);
            write_server(out, server, &client->grant);
            comma = ",";
        }
    }
    fputc(']', out);
    if (client->grant.role == ROLE_ADMIN)
        write_connections(out, stats->connections, &client->grant);
    fputc('}', out);
    fclose(out);

    for (size_t offset = 0; offset < size; offset += CHUNK_SIZE)
        connection_send(client, &(message_t){
                                    .type = MESSAGE_REPLY,
                                    .id = id,
                                    .status = bytes_of(status_name(STATUS_OK)),
                                    .size = size,
                                    .offset = offset,
                                    .payload = {text + offset, MIN(size - offset, CHUNK_SIZE)},
                                });
    free(text);
}

void stats_flush(stats_t *stats, nanos_t now)
{
    if (stats_is_idle(stats))
        return;
    stats->round += stats->round_wanted;
    uint64_t reported = stats->round; /* the latest round that every worker has answered */
    const worker_t *worker;
    TAILQ_FOREACH(worker, servers_workers(stats->servers), in_servers) {
        if (stats->round_wanted)
            connection_send(worker->connection,
                            &(message_t){.type = MESSAGE_REPORT, .id = stats->round});
        reported = MIN(reported, worker->round);
    }
    stats->round_wanted = false;

    TAILQ_FOREACH_SAFE(request, &stats->requests, in_stats) {
        if (request->round > reported && now < request->due)
            continue;
        connection_t *client = connections_by_id(stats->connections, request->client);
        if (client)
            answer(stats, client, request->id);
        finish(stats, request, client);
    }
}

bool stats_is_idle(const stats_t *stats)
{
    return TAILQ_EMPTY(&stats->requests);
}
