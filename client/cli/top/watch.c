#include "client/cli/top/watch.h"

#include "base/runtime/alloc.h"

#define HEALTH_INTERVAL SECONDS(5)

static const health_request_t health_request = {.problems_only = true};

static top_server_t *find_server(top_watch_t *watch, const char *name)
{
    for (size_t i = 0; i < watch->count; i++)
        if (strcmp(watch->servers[i].name, name) == 0)
            return &watch->servers[i];
    return NULL;
}

static top_server_t *add_server(top_watch_t *watch, const char *name)
{
    watch->servers = must_grow(watch->servers, watch->count, sizeof *watch->servers);
    size_t at = watch->count++;
    for (; at && strcmp(watch->servers[at - 1].name, name) > 0; at--)
        watch->servers[at] = watch->servers[at - 1];
    watch->servers[at] = (top_server_t){
        .name = must_copy(bytes_of(name)), .workers = -1, .queued = -1, .latency_microseconds = -1};
    return &watch->servers[at];
}

void top_watch_init(top_watch_t *watch, burpmq_t *mq, const char *only)
{
    *watch = (top_watch_t){.mq = mq, .is_of_one_server = only != NULL};
    if (only)
        add_server(watch, only);
}

void top_watch_clear(top_watch_t *watch)
{
    for (size_t i = 0; i < watch->count; i++) {
        top_actions_update(&watch->servers[i].actions, NULL, 0);
        answer_clear(&watch->servers[i].clients.answer);
        health_server_clear(&watch->servers[i].health);
        health_server_clear(&watch->servers[i].next_health);
        free(watch->servers[i].name);
    }
    free(watch->servers);
    answer_clear(&watch->stats.answer);
    *watch = (top_watch_t){0};
}

static void expect(top_question_t *question, uint64_t id, nanos_t now)
{
    question->id = must_be_submitted(id);
    question->asked_at = now;
}

static void ask_server(top_server_t *server, burpmq_t *mq, nanos_t now)
{
    if (burpmq_set_server(mq, server->name) != 0) {
        server->clients.answer.failure = (failure_t){BURPMQ_UNKNOWN, {"its name is not valid"}};
        return;
    }
    if (!server->clients.id)
        expect(&server->clients, burpmq_submit_query(mq, "c:", NULL), now);
    if (!server->next_health.stream && now >= server->health_due)
        health_server_ask(&server->next_health, server->name, &health_request, mq);
}

void top_watch_ask(top_watch_t *watch, nanos_t now)
{
    if (!watch->stats.id)
        expect(&watch->stats, burpmq_submit_servers(watch->mq, NULL), now);
    for (size_t i = 0; i < watch->count; i++)
        ask_server(&watch->servers[i], watch->mq, now);
}

bool top_watch_is_waiting(const top_watch_t *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        if (watch->servers[i].clients.id)
            return true;
    return watch->stats.id != 0;
}

static void take_health(top_server_t *server, burpmq_reply_t *reply, nanos_t now)
{
    health_server_take(&server->next_health, &health_request, &reply);
    if (server->next_health.stream)
        return;
    health_server_clear(&server->health);
    server->health = server->next_health;
    server->next_health = (health_server_t){0};
    server->health_due = server->health.failure.status == BURPMQ_OK ? now + HEALTH_INTERVAL : now;
}

/* Returns the answer that it replaces. */
static answer_t renew(top_question_t *question, burpmq_reply_t *reply)
{
    answer_t old = question->answer;
    *question = (top_question_t){0};
    answer_take(&question->answer, reply);
    return old;
}

/* The totals fall when a worker restarts, and stand still between a worker's reports. */
static void read_metrics(top_server_t *server, const json_t *metrics)
{
    int64_t requests = MAX(json_integer(metrics, "requests"), 0);
    int64_t microseconds = MAX(json_integer(metrics, "request_microseconds"), 0);
    if (requests < server->requests || microseconds < server->request_microseconds)
        server->latency_microseconds = -1;
    else if (requests > server->requests)
        server->latency_microseconds =
            (microseconds - server->request_microseconds) / (requests - server->requests);
    server->requests = requests;
    server->request_microseconds = microseconds;
    server->workers = json_integer(metrics, "workers");
    server->queued = json_integer(metrics, "queued");
}

static void read_stats(top_watch_t *watch, nanos_t now)
{
    for (size_t i = 0; i < watch->count; i++)
        watch->servers[i].workers = watch->servers[i].queued = -1;
    JSON_FOREACH(metrics, json_get(watch->stats.answer.json, "servers")) {
        const char *name = json_text(metrics, "name");
        top_server_t *server = find_server(watch, name);
        if (!server && !watch->is_of_one_server) {
            server = add_server(watch, name);
            ask_server(server, watch->mq, now);
        }
        if (server)
            read_metrics(server, metrics);
    }
}

void top_watch_take(top_watch_t *watch, burpmq_reply_t *reply, nanos_t now)
{
    uint64_t id = burpmq_reply_id(reply);
    if (id == watch->stats.id) {
        answer_t old = renew(&watch->stats, reply);
        answer_clear(&old);
        read_stats(watch, now);
        return;
    }
    for (size_t i = 0; i < watch->count; i++) {
        top_server_t *server = &watch->servers[i];
        if (id == server->next_health.stream) {
            take_health(server, reply, now);
            return;
        }
        if (id == server->clients.id) {
            answer_t old = renew(&server->clients, reply);
            top_actions_update(&server->actions, server->clients.answer.json, now);
            answer_clear(&old);
            return;
        }
    }
    burpmq_reply_destroy(&reply);
}
