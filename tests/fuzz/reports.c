/* The commands make sense of any reply: a backup's stats and log, and running clients' counters. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/human.h"
#include "client/cli/health/cause.h"
#include "client/cli/health/rules.h"
#include "client/cli/top/actions.h"

static void judge(const json_t *backup)
{
    char *log = backup_log(backup, "backup");
    health_client_t client = {
        .number = json_integer(backup, "number"),
        .timestamp = json_integer(backup, "timestamp"),
        .stats = backup_stats(backup),
        .unfinished = !backup_is_finished(backup),
        .failure = health_find_cause(log),
    };
    health_judge(&client, &(health_rules_t){.warn = 100, .crit = 200}, 1000);
    CHECK(client.severity != SEVERITY_OK || (!client.unfinished && client.number));
    CHECK(client.stats.files >= -1 && client.stats.bytes >= -1 && client.stats.seconds >= -1);
    CHECK(!strchr(client.cause, '\n'));
    CHECK(*human_size(client.stats.bytes).text && *human_count(client.stats.files).text &&
          *human_age(client.timestamp).text && *human_date(client.timestamp).text);
    free(client.cause);
    free(client.failure);
    free(log);
}

static void fuzz(bytes_t input)
{
    json_t *reply = json_parse(input);
    JSON_FOREACH(client, json_get(reply, "clients"))
        JSON_FOREACH(backup, json_get(client, "backups"))
            judge(backup);

    top_actions_t actions = {0};
    top_actions_update(&actions, reply, 0);
    top_actions_update(&actions, reply, SECONDS(5));
    for (size_t i = 0; i < actions.count; i++)
        CHECK(actions.items[i].percent >= -1 && actions.items[i].percent <= 100);
    top_actions_update(&actions, NULL, 0);
    json_destroy(&reply);
}
