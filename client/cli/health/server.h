/* One server's health, collected from its stream. Nothing here blocks.
 *
 * A stream that fails leaves no clients: those that had arrived could make the server look good. */
#pragma once

#include "base/clock.h"
#include "client/cli/health/request.h"
#include "client/cli/health/verdict.h"
#include "client/cli/output.h"

typedef struct {
    size_t clients, problems;
    size_t in_state[VERDICT_STATE_COUNT];
    severity_t worst;
} health_tally_t;

/* It owns all that it holds. */
typedef struct {
    char *name;
    uint64_t stream;      /* its id while it is open, and then 0 */
    failure_t failure;    /* its status is BURPMQ_OK if the server has answered */
    health_tally_t tally; /* of the clients that the request selects */
    size_t unselected;    /* how many other clients there are */
    verdict_t *clients;   /* those that the request keeps, in order of name */
    size_t count;
} health_server_t;

/* Fills a clear *server and opens its stream. It changes the handle's server. */
void health_server_ask(health_server_t *server, const char *name, const health_request_t *request,
                       burpmq_t *mq);

/* Takes a chunk or the end of the server's stream, and destroys it. */
void health_server_take(health_server_t *server, const health_request_t *request,
                        burpmq_reply_t **reply);

/* Fails the server with a timeout if its stream is still open. The stream's end is yet to come. */
void health_server_abandon(health_server_t *server, burpmq_t *mq, nanos_t waited);

void health_server_clear(health_server_t *server);

/* Whether the server itself needs attention, apart from any of its clients. */
severity_t health_server_severity(const health_server_t *server);

void health_tally_add(health_tally_t *sum, const health_tally_t *tally);
