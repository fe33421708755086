#include "client/cli/health/survey.h"

#include <time.h>

#include "base/runtime/alloc.h"
#include "client/cli/fleet.h"
#include "client/cli/health/cause.h"

/* For each server. More would only wait in its queue, while their deadlines ran. */
enum { LANES = 64 };

enum { START_SECONDS = 30 }; /* for burp to report that a backup is running */

typedef enum { STEP_LOG, STEP_STATS, STEP_BACKUPS, STEP_STATS_BEFORE, STEP_COUNT } step_t;

/* Takes every LANES-th client of a server through the steps, one question at a time. */
typedef struct {
    answer_t answer; /* first, since a reply's tag points to it */
    health_server_t *server;
    size_t index;
    step_t step;
    int64_t before; /* the number of the backup that precedes an empty one */
} lane_t;

/* A client also runs to restore, verify or list. A backup has no action in its first moments. */
static bool is_backing_up(const json_t *client)
{
    const json_t *children = json_get(client, "children");
    bool backs_up = !json_first(children);
    JSON_FOREACH(child, children) {
        bytes_t action = bytes_of(json_text(child, "action"));
        backs_up |= bytes_are(action, "backup") || bytes_are(action, "unknown");
    }
    return backs_up && strcmp(json_text(client, "run_status"), "running") == 0;
}

static health_client_t read_client(const json_t *json)
{
    const json_t *latest = backup_latest(json), *labels = json_get(json, "labels");
    health_client_t client = {
        .name = must_copy(bytes_of(json_text(json, "name"))),
        .run_status = must_copy(bytes_of(json_text(json, "run_status"))),
        .labels = must_copy(json_first(labels) ? labels->span : bytes_of("[]")),
        .number = json_integer(latest, "number"),
        .timestamp = json_integer(latest, "timestamp"),
        .stats = backup_stats(NULL),
        .files_before = -1,
    };
    JSON_FOREACH(backup, json_get(json, "backups"))
        if (!backup_is_finished(backup))
            client.unfinished = json_integer(backup, "number");
    client.in_progress = client.unfinished && is_backing_up(json);
    return client;
}

/* A host that burpmq runs on may well be backed up under the same name, and then it counts. */
static bool is_only_the_monitor(const json_t *client, const answer_t *versions)
{
    return !json_first(json_get(client, "backups")) &&
           strcmp(json_text(client, "name"), json_text(versions->json, "cname")) == 0;
}

static void read_server(health_server_t *server, const fleet_server_t *listed,
                        const health_rules_t *rules, burpmq_t *mq)
{
    server->name = must_copy(bytes_of(listed->name));
    server->failure = listed->clients.failure;
    answer_t versions = {0};
    if (listed->clients.json && !rules->client && burpmq_set_server(mq, server->name) == 0) {
        answer_take(&versions, burpmq_versions(mq));
        server->failure = versions.failure;
    }
    JSON_FOREACH(client, json_get(listed->clients.json, "clients")) {
        if (is_only_the_monitor(client, &versions))
            continue;
        if (!health_covers(rules, server->name, json_text(client, "name"))) {
            server->excluded++;
            continue;
        }
        server->clients = must_grow(server->clients, server->count, sizeof *server->clients);
        server->clients[server->count++] = read_client(client);
    }
    answer_clear(&versions);
}

/* The question of the lane's step. False if this client doesn't need it. */
static bool plan(const lane_t *lane, query_t *query)
{
    const health_client_t *client = &lane->server->clients[lane->index];
    *query = (query_t){QUERY_LOG, bytes_of(client->name), .log = bytes_of("backup_stats")};
    if (lane->step == STEP_BACKUPS) {
        *query = (query_t){QUERY_CLIENT, .client = query->client};
        return client->stats.files == 0 && client->number > 1;
    }
    if (lane->step == STEP_LOG) {
        query->log = bytes_of("backup");
        query->backup = client->in_progress ? 0 : (uint32_t)client->unfinished;
    } else {
        query->backup = (uint32_t)(lane->step == STEP_STATS ? client->number : lane->before);
    }
    return query->backup != 0;
}

/* Asks the lane's next question, if it has one. */
static void advance(lane_t *lane, burpmq_t *mq)
{
    health_server_t *server = lane->server;
    while (lane->index < server->count && server->failure.status == BURPMQ_OK) {
        for (query_t query; lane->step < STEP_COUNT; lane->step++) {
            if (!plan(lane, &query))
                continue;
            burpmq_set_server(mq, server->name);
            answer_ask(&lane->answer, mq, &query);
            if (lane->answer.failure.status == BURPMQ_OK) /* or the name can't be asked about */
                return;
        }
        *lane = (lane_t){.server = server, .index = lane->index + LANES};
    }
}

/* A backup is listed from the disk at once, but its client is idle until burp's server speaks. */
static bool has_just_begun(const json_t *backup, const char *log)
{
    int64_t start = json_integer(backup, "timestamp"), now = time(NULL);
    return log && !strstr(log, "] Backup failed") && start > now - START_SECONDS &&
           start < now + START_SECONDS;
}

/* The reply is younger than the list, and the backup may have been under way after all. */
static void learn_from_log(health_client_t *client, const answer_t *answer)
{
    const json_t *backup = answer_backup(answer);
    if (backup && backup_is_finished(backup)) {
        client->number = client->unfinished;
        client->timestamp = json_integer(backup, "timestamp");
        client->unfinished = 0;
        return;
    }
    char *log = backup_log(backup, "backup");
    client->in_progress = is_backing_up(answer_client(answer)) || has_just_begun(backup, log);
    if (!answer->json)
        client->failure = must_format("Cannot read its log: %s", answer->failure.problem.text);
    else if (!client->in_progress)
        client->failure = health_find_cause(log);
    free(log);
}

static int64_t number_before(const json_t *client, int64_t number)
{
    int64_t before = 0;
    JSON_FOREACH(backup, json_get(client, "backups"))
        if (json_integer(backup, "number") < number)
            before = MAX(before, json_integer(backup, "number"));
    return before;
}

static void learn(lane_t *lane)
{
    const answer_t *answer = &lane->answer;
    health_client_t *client = &lane->server->clients[lane->index];
    burpmq_status_t status = answer->failure.status;
    if (status == BURPMQ_UNAVAILABLE || status == BURPMQ_TIMEOUT || status == BURPMQ_DENIED) {
        lane->server->failure = answer->failure;
    } else if (lane->step == STEP_LOG) {
        learn_from_log(client, answer);
    } else if (lane->step == STEP_STATS) {
        client->stats = backup_stats(answer_backup(answer));
        if (!answer->json)
            client->unread = must_copy(bytes_of(answer->failure.problem.text));
    } else if (lane->step == STEP_BACKUPS) {
        lane->before = number_before(answer_client(answer), client->number);
    } else {
        client->files_before = backup_stats(answer_backup(answer)).files;
    }
}

static void ask_about_clients(health_t *health, burpmq_t *mq)
{
    lane_t *lanes = must(calloc(health->count * LANES, sizeof *lanes));
    for (size_t i = 0; i < health->count * LANES; i++) {
        lanes[i] = (lane_t){.server = &health->servers[i / LANES], .index = i % LANES};
        advance(&lanes[i], mq);
    }
    for (burpmq_reply_t *reply; (reply = burpmq_receive(mq, -1));) {
        lane_t *lane = burpmq_reply_tag(reply);
        answer_take(&lane->answer, reply);
        learn(lane);
        answer_clear(&lane->answer);
        lane->step++;
        advance(lane, mq);
    }
    free(lanes);
}

static void drop_clients(health_server_t *server)
{
    for (size_t i = 0; i < server->count; i++) {
        health_client_t *client = &server->clients[i];
        free(client->name);
        free(client->run_status);
        free(client->labels);
        free(client->failure);
        free(client->unread);
        free(client->cause);
    }
    free(server->clients);
    server->clients = NULL;
    server->count = server->excluded = 0;
}

bool health_survey(health_t *health, const health_rules_t *rules, burpmq_t *mq)
{
    fleet_t fleet;
    bool named = fleet_survey(&fleet, rules->server, mq);
    *health = (health_t){.failure = fleet.stats.failure, .count = fleet.count};
    if (named)
        health->servers = must(calloc(fleet.count, sizeof *health->servers));
    for (size_t i = 0; named && i < fleet.count; i++)
        read_server(&health->servers[i], &fleet.servers[i], rules, mq);
    fleet_clear(&fleet);
    if (!named)
        return false;

    ask_about_clients(health, mq);
    int64_t now = time(NULL);
    for (size_t i = 0; i < health->count; i++) {
        health_server_t *server = &health->servers[i];
        if (server->failure.status != BURPMQ_OK) /* half the facts could make a client look good */
            drop_clients(server);
        for (size_t k = 0; k < server->count; k++)
            health_judge(&server->clients[k], rules, now);
    }
    return true;
}

void health_clear(health_t *health)
{
    for (size_t i = 0; i < health->count; i++) {
        drop_clients(&health->servers[i]);
        free(health->servers[i].name);
    }
    free(health->servers);
    *health = (health_t){0};
}
