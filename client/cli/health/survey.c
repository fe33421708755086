#include "client/cli/health/survey.h"

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"
#include "client/cli/fleet.h"

/* Two servers may have a client of the same name, so the first answer does not end the search. */
#define SEARCH_GRACE SECONDS(1)

static int by_name(const void *a, const void *b)
{
    return strcmp(((const health_server_t *)a)->name, ((const health_server_t *)b)->name);
}

static void ask(health_t *health, const char *name, const health_request_t *request, burpmq_t *mq)
{
    health->servers = must_grow(health->servers, health->count, sizeof *health->servers);
    health_server_ask(&health->servers[health->count++], name, request, mq);
}

static void ask_all(health_t *health, const health_request_t *request, burpmq_t *mq)
{
    answer_t status = {0};
    JSON_FOREACH(server, fleet_servers(&status, mq))
        ask(health, json_text(server, "name"), request, mq);
    health->failure = status.failure;
    if (health->count)
        qsort(health->servers, health->count, sizeof *health->servers, by_name);
    answer_clear(&status);
}

/* Returns the server that the reply was for. */
static const health_server_t *take(health_t *health, const health_request_t *request,
                                   burpmq_reply_t *reply)
{
    health_server_t *server = health->servers;
    while (server->stream != burpmq_reply_id(reply))
        server++;
    health_server_take(server, request, &reply);
    return server;
}

/* Until every stream has ended, or the client has been found and the grace period is over. */
static void receive(health_t *health, const health_request_t *request, burpmq_t *mq)
{
    nanos_t until = NEVER;
    for (burpmq_reply_t *reply; (reply = answer_receive(mq, until));) {
        const health_server_t *server = take(health, request, reply);
        if (request->client && !request->waits_for_all && server->tally.clients && !server->stream)
            until = MIN(until, clock_now() + SEARCH_GRACE);
    }
}

bool health_survey(health_t *health, const health_request_t *request, burpmq_t *mq)
{
    *health = (health_t){0};
    if (*request->server)
        ask(health, request->server, request, mq);
    else
        ask_all(health, request, mq);
    if (!health->count)
        return false;
    receive(health, request, mq);
    for (size_t i = 0; i < health->count; i++)
        health_server_abandon(&health->servers[i], mq, SEARCH_GRACE);
    receive(health, request, mq);
    return true;
}

bool health_check_filters(const health_t *health, const health_request_t *request)
{
    bool is_complete = health->count && !request->client;
    for (size_t i = 0; i < health->count; i++)
        is_complete &= health->servers[i].failure.status == BURPMQ_OK;
    if (is_complete)
        filters_warn_of_unmatched(&request->filters);
    return is_complete;
}

void health_clear(health_t *health)
{
    for (size_t i = 0; i < health->count; i++)
        health_server_clear(&health->servers[i]);
    free(health->servers);
    *health = (health_t){0};
}

health_finding_t *health_findings(const health_t *health, size_t *count)
{
    size_t most = 1;
    for (size_t i = 0; i < health->count; i++)
        most += 1 + health->servers[i].count;
    health_finding_t *findings = must(calloc(most, sizeof *findings));
    *count = 0;
    for (size_t i = 0; i < health->count; i++) {
        const health_server_t *server = &health->servers[i];
        severity_t severity = health_server_severity(server);
        if (severity != SEVERITY_OK)
            findings[(*count)++] = (health_finding_t){server, NULL, severity};
        for (size_t k = 0; k < server->count; k++) {
            const verdict_t *client = &server->clients[k];
            findings[(*count)++] = (health_finding_t){server, client, client->severity};
        }
    }
    return findings;
}

static int worst_first(const void *first, const void *second)
{
    const health_finding_t *a = first, *b = second;
    if (a->severity != b->severity)
        return a->severity > b->severity ? -1 : 1;
    if (!a->client != !b->client)
        return a->client ? 1 : -1;
    if (a->server != b->server || !a->client)
        return by_name(a->server, b->server);
    return strcmp(a->client->name, b->client->name);
}

void health_rank(health_finding_t *findings, size_t count)
{
    qsort(findings, count, sizeof *findings, worst_first);
}
