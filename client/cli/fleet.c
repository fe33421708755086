#include "client/cli/fleet.h"

#include "base/runtime/alloc.h"

static void add(fleet_t *fleet, const char *name)
{
    fleet->servers = must_grow(fleet->servers, fleet->count, sizeof *fleet->servers);
    fleet->servers[fleet->count++] = (fleet_server_t){.name = name};
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const fleet_server_t *)a)->name, ((const fleet_server_t *)b)->name);
}

bool fleet_survey(fleet_t *fleet, const char *only, burpmq_t *mq)
{
    *fleet = (fleet_t){0};
    if (only) {
        add(fleet, only);
    } else {
        answer_ask_servers(&fleet->stats, mq);
        answers_wait(mq);
        if (!fleet->stats.json)
            return false;
        JSON_FOREACH(server, json_get(fleet->stats.json, "servers"))
            add(fleet, json_text(server, "name"));
    }
    if (!fleet->count)
        return FAIL_AS(&fleet->stats.failure, BURPMQ_UNAVAILABLE, FLEET_IS_EMPTY);

    qsort(fleet->servers, fleet->count, sizeof *fleet->servers, by_name);
    for (size_t i = 0; i < fleet->count; i++) {
        fleet_server_t *server = &fleet->servers[i];
        if (burpmq_set_server(mq, server->name) == 0)
            answer_ask(&server->clients, mq, &(query_t){.kind = QUERY_CLIENTS});
        else
            server->clients.failure = (failure_t){BURPMQ_UNKNOWN, {"its name is not valid"}};
    }
    answers_wait(mq);
    return true;
}

bool fleet_includes(const json_t *server, const char *only)
{
    return !only || strcmp(json_text(server, "name"), only) == 0;
}

void fleet_clear(fleet_t *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        answer_clear(&fleet->servers[i].clients);
    free(fleet->servers);
    answer_clear(&fleet->stats);
    *fleet = (fleet_t){0};
}
