/* Requests to a broker, with their replies parsed. */
#pragma once

#include "base/clock.h"
#include "base/runtime/json.h"
#include "client/cli/output.h"
#include "proto/query.h"

/* Start from {0}. */
typedef struct {
    json_t *json;      /* NULL after a failure */
    failure_t failure; /* its status is BURPMQ_OK after a success */
    burpmq_reply_t *reply;
    bytes_t list;   /* after answer_get_list: the array in the reply, or empty if it has none */
    char *envelope; /* the reply without that array's items, which `json` was parsed from */
} answer_t;

/* Fails with bad_query if the query's parts, which the user typed, would read as another query. */
MUST_CHECK bool answer_check_query(const query_t *query, failure_t *failure);

/* Returns the id that a burpmq_submit_ call gave, or ends the process if that had no memory. */
uint64_t must_be_submitted(uint64_t id);

/* Fills a clear answer from a reply, which it then owns. */
void answer_take(answer_t *answer, burpmq_reply_t *reply);

/* As burpmq_receive, but it waits until a moment, which may be NEVER. */
MUST_CHECK burpmq_reply_t *answer_receive(burpmq_t *mq, nanos_t until);

/* Each of these clears *answer, asks, waits, and returns whether it succeeded. */
MUST_CHECK bool answer_call(answer_t *answer, burpmq_t *mq, const char *method, const char *client,
                            const char *params);
MUST_CHECK bool answer_get(answer_t *answer, burpmq_t *mq, const query_t *query);

/* As answer_get, for a directory or a log. Its entries or lines may be very many, so they are left
 * out of the tree. Read answer->list with scan.h. */
MUST_CHECK bool answer_get_list(answer_t *answer, burpmq_t *mq, const query_t *query);

void answer_clear(answer_t *answer);

/* The first client in burp's reply, and that client's first backup, or NULL. */
const json_t *answer_client(const answer_t *answer);
const json_t *answer_backup(const answer_t *answer);

/* A member that is a count or a size, or -1 if it is null or absent. */
int64_t answer_figure(const json_t *object, const char *key);
