/* The latest word from the broker and from each server. Nothing here blocks, and each server has
 * at most one request outstanding, so one that hangs holds up no other. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/top/actions.h"

/* A question that is asked again and again. Its last answer stays until the next has come. */
typedef struct {
    answer_t answer;
    uint64_t id; /* of the request that is outstanding, or 0 */
    nanos_t asked_at;
} top_question_t;

typedef struct {
    char *name;
    top_question_t clients;
    top_actions_t actions;
    int64_t workers, queued, latency_microseconds; /* -1 if not known */
    int64_t requests, request_microseconds;        /* when the latency was last worked out */
} top_server_t;

typedef struct {
    burpmq_t *mq;
    bool is_of_one_server;
    top_question_t stats;
    top_server_t *servers; /* by name */
    size_t count;
} top_watch_t;

/* Watches `only`, or with NULL every server that the broker names. */
void top_watch_init(top_watch_t *watch, burpmq_t *mq, const char *only);
void top_watch_clear(top_watch_t *watch);

/* Repeats every question that has been answered. */
void top_watch_ask(top_watch_t *watch, nanos_t now);

/* Takes a reply from the handle, and owns it. A server that it reveals is asked at once. */
void top_watch_take(top_watch_t *watch, burpmq_reply_t *reply, nanos_t now);
