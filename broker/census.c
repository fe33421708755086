#include "broker/census.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "proto/figures.h"

#define REPORT_PATIENCE SECONDS(1)

typedef struct inquiry {
    uint64_t client;
    uint64_t id;
    uint64_t round;
    nanos_t due;
    TAILQ_ENTRY(inquiry) in_census;
} inquiry_t;

struct census {
    const settings_t *settings;
    peers_t *peers;
    const servers_t *servers;
    TAILQ_HEAD(, inquiry) inquiries;
    uint64_t round; /* the last that workers were asked for */
    bool round_wanted;
};

census_t *census_new(const settings_t *settings, peers_t *peers, const servers_t *servers)
{
    census_t *census = NEW(census_t);
    census->settings = settings;
    census->peers = peers;
    census->servers = servers;
    TAILQ_INIT(&census->inquiries);
    return census;
}

void census_destroy(census_t **census)
{
    if (!*census)
        return;
    TAILQ_FOREACH_SAFE(inquiry, &(*census)->inquiries, in_census)
        free(inquiry);
    free(*census);
    *census = NULL;
}

void census_request(census_t *census, peer_t *client, const message_t *request, nanos_t now)
{
    if (client->inquiry_count >= (size_t)census->settings->broker.max_in_flight) {
        peer_refuse(client, request->id, STATUS_BUSY,
                    "this connection has reached the broker's max_in_flight");
        return;
    }
    inquiry_t *inquiry = NEW(inquiry_t);
    inquiry->client = client->id;
    inquiry->id = request->id;
    inquiry->round = census->round + 1;
    inquiry->due = now + MIN(REPORT_PATIENCE, message_timeout(request) / 2);
    TAILQ_INSERT_TAIL(&census->inquiries, inquiry, in_census);
    client->inquiry_count++;
    census->round_wanted = true;
}

/* `client` is NULL if it has gone. */
static void finish(census_t *census, inquiry_t *inquiry, peer_t *client)
{
    if (client)
        client->inquiry_count--;
    TAILQ_REMOVE(&census->inquiries, inquiry, in_census);
    free(inquiry);
}

void census_cancel(census_t *census, peer_t *client, uint64_t id)
{
    TAILQ_FOREACH_SAFE(inquiry, &census->inquiries, in_census) {
        if (inquiry->client == client->id && inquiry->id == id) {
            peer_refuse(client, id, STATUS_CANCELLED, "the request was cancelled");
            finish(census, inquiry, client);
        }
    }
}

static void write_server(FILE *out, const server_t *server)
{
    figures_t sum = {0};
    size_t workers = 0;
    const char *problem = TAILQ_EMPTY(&server->workers) ? "no worker is connected" : NULL;
    const peer_t *worker;
    TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
        workers++;
        problem = problem ? problem : worker->worker.problem;
#define X(name, grows, description) \
    sum.name += (uint64_t)json_integer(worker->worker.figures, #name);
        FIGURES(X)
#undef X
    }
    fprintf(out, "{\"name\":\"%s\",\"workers\":%zu,", server->name, workers);
    figures_write(out, &sum);
    fputs(",\"problem\":", out);
    if (problem)
        text_write_json(out, bytes_of(problem));
    fputs(problem ? "}" : "null}", out);
}

static void write_connections(FILE *out, peers_t *peers, const grant_t *grant)
{
    const char *comma = "";
    fputs(",\"connections\":[", out);
    const peer_t *peer;
    TAILQ_FOREACH(peer, peers_all(peers), in_peers) {
        const server_t *server = peer->worker.server;
        if (server && !grant_covers(grant, bytes_of(server->name)))
            continue;
        fprintf(out, "%s{\"key\":\"%s\",\"role\":\"%s\",\"requests\":%zu", comma, peer->grant.name,
                role_name(peer->grant.role), peer->flight_count);
        if (server)
            fprintf(out, ",\"server\":\"%s\"", server->name);
        fputc('}', out);
        comma = ",";
    }
    fputc(']', out);
}

static void answer(const census_t *census, peer_t *client, uint64_t id)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    const char *comma = "";
    fputs("{\"version\":\"" BURPMQ_VERSION "\",\"servers\":[", out);
    const server_t *server;
    TAILQ_FOREACH(server, census->servers, in_servers) {
        if (grant_covers(&client->grant, bytes_of(server->name))) {
            fputs(comma, out);
            write_server(out, server);
            comma = ",";
        }
    }
    fputc(']', out);
    if (client->grant.role == ROLE_ADMIN)
        write_connections(out, census->peers, &client->grant);
    fputc('}', out);
    fclose(out);

    for (size_t offset = 0; offset < size; offset += CHUNK_SIZE)
        peer_send(client, &(message_t){
                              .type = MESSAGE_REPLY,
                              .id = id,
                              .status = bytes_of(status_name(STATUS_OK)),
                              .size = size,
                              .offset = offset,
                              .payload = {text + offset, MIN(size - offset, CHUNK_SIZE)},
                          });
    free(text);
}

void census_work(census_t *census, nanos_t now)
{
    if (census_is_idle(census))
        return;
    census->round += census->round_wanted;
    uint64_t reported = census->round; /* by every worker */
    const server_t *server;
    peer_t *worker;
    TAILQ_FOREACH(server, census->servers, in_servers) {
        TAILQ_FOREACH(worker, &server->workers, worker.in_server) {
            if (census->round_wanted)
                peer_send(worker, &(message_t){.type = MESSAGE_REPORT, .id = census->round});
            reported = MIN(reported, worker->worker.round);
        }
    }
    census->round_wanted = false;

    TAILQ_FOREACH_SAFE(inquiry, &census->inquiries, in_census) {
        if (inquiry->round > reported && now < inquiry->due)
            continue;
        peer_t *client = peers_by_id(census->peers, inquiry->client);
        if (client)
            answer(census, client, inquiry->id);
        finish(census, inquiry, client);
    }
}

bool census_is_idle(const census_t *census)
{
    return TAILQ_EMPTY(&census->inquiries);
}
