#include "client/cli/health/server.h"

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"

void health_server_ask(health_server_t *server, const char *name, const health_request_t *request,
                       burpmq_t *mq)
{
    *server = (health_server_t){.name = must_copy(bytes_of(name))};
    if (burpmq_set_server(mq, name) != 0)
        server->failure = (failure_t){BURPMQ_UNKNOWN, {"its name is not valid"}};
    else
        server->stream = must_be_submitted(
            burpmq_submit_stream(mq, "health", request->client, request->params, NULL));
}

static void drop_clients(health_server_t *server)
{
    for (size_t i = 0; i < server->count; i++)
        verdict_clear(&server->clients[i]);
    free(server->clients);
    server->clients = NULL;
    server->count = server->unselected = 0;
    server->tally = (health_tally_t){0};
}

/* The first failure is the cause, so it is the one that is kept. */
static void fail(health_server_t *server, burpmq_status_t status, const char *message)
{
    if (server->failure.status != BURPMQ_OK)
        return;
    drop_clients(server);
    server->failure.status = status;
    problem_set(&server->failure.problem, "%s", message);
}

static void add_client(health_server_t *server, const health_request_t *request, const json_t *row)
{
    severity_t severity = verdict_severity_of(row);
    server->tally.clients++;
    server->tally.problems += severity != SEVERITY_OK;
    server->tally.in_state[verdict_state_of(row)]++;
    server->tally.worst = MAX(server->tally.worst, severity);
    if (request->problems_only && severity == SEVERITY_OK)
        return;
    server->clients = must_grow(server->clients, server->count, sizeof *server->clients);
    server->clients[server->count++] = verdict_read(row);
}

static void read_rows(health_server_t *server, const health_request_t *request, bytes_t rows)
{
    for (; rows.size && server->failure.status == BURPMQ_OK; bytes_skip(&rows, "\n")) {
        json_t *row = json_parse(bytes_take_until(&rows, '\n'));
        if (!json_get(row, "name"))
            fail(server, BURPMQ_BURP_ERROR, "the worker sent a row that is not a verdict");
        else if (filters_select(&request->filters, server->name, json_text(row, "name"),
                                json_get(row, "labels")))
            add_client(server, request, row);
        else
            server->unselected++;
        json_destroy(&row);
    }
}

void health_server_take(health_server_t *server, const health_request_t *request,
                        burpmq_reply_t **reply)
{
    burpmq_status_t status = burpmq_reply_status(*reply);
    if (burpmq_reply_is_chunk(*reply))
        read_rows(server, request, (bytes_t){burpmq_reply_data(*reply), burpmq_reply_size(*reply)});
    else
        server->stream = 0;
    if (status != BURPMQ_OK)
        fail(server, status, burpmq_reply_message(*reply));
    burpmq_reply_destroy(reply);
}

void health_server_abandon(health_server_t *server, burpmq_t *mq, nanos_t waited)
{
    if (!server->stream)
        return;
    problem_t problem;
    problem_set(&problem, "no answer in %g s", to_seconds(waited));
    fail(server, BURPMQ_TIMEOUT, problem.text);
    burpmq_cancel(mq, server->stream);
}

void health_server_clear(health_server_t *server)
{
    drop_clients(server);
    free(server->name);
    *server = (health_server_t){0};
}

severity_t health_server_severity(const health_server_t *server)
{
    switch (server->failure.status) {
    case BURPMQ_OK: /* a monitor that sees no clients proves nothing */
        return server->tally.clients || server->unselected ? SEVERITY_OK : SEVERITY_UNKNOWN;
    case BURPMQ_DENIED: /* these are faults of the check, and say nothing about the server */
    case BURPMQ_BAD_QUERY:
    case BURPMQ_UNSUPPORTED:
    case BURPMQ_NOT_FOUND:
        return SEVERITY_UNKNOWN;
    default:
        return SEVERITY_CRITICAL;
    }
}

void health_tally_add(health_tally_t *sum, const health_tally_t *tally)
{
    sum->clients += tally->clients;
    sum->problems += tally->problems;
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        sum->in_state[state] += tally->in_state[state];
    sum->worst = MAX(sum->worst, tally->worst);
}
