/* The latest replies of the broker and of each server. Nothing here blocks, and a request is not
 * repeated until it has ended, so a server that hangs holds up no other. */
#pragma once

#include "client/cli/answer.h"
#include "client/cli/health/server.h"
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
    health_server_t health;      /* the last that has ended; its name is NULL before the first */
    health_server_t next_health; /* the one that is arriving */
    nanos_t health_due;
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

/* Repeats every question that has been answered. Health is asked for less often. */
void top_watch_ask(top_watch_t *watch, nanos_t now);

/* Whether any question is unanswered, apart from health. */
bool top_watch_is_waiting(const top_watch_t *watch);

/* Takes ownership of a reply. If it names a new server, that server is asked at once. */
void top_watch_take(top_watch_t *watch, burpmq_reply_t *reply, nanos_t now);
