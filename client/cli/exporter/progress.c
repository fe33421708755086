#include "client/cli/exporter/progress.h"

#include "base/runtime/alloc.h"

/* run_status alone is also "running" in a restore, and for some seconds after a backup's end. */
static bool is_backing_up(const verdict_t *client)
{
    return client->unfinished && strcmp(client->run_status, "running") == 0;
}

static bool has_running_backup(const health_server_t *server)
{
    for (size_t i = 0; i < server->count; i++)
        if (is_backing_up(&server->clients[i]))
            return true;
    return false;
}

answer_t *progress_ask(const health_t *health, burpmq_t *mq)
{
    answer_t *lists = must(calloc(health->count + 1, sizeof *lists));
    for (size_t i = 0; i < health->count; i++) {
        const health_server_t *server = &health->servers[i];
        if (has_running_backup(server) && burpmq_set_server(mq, server->name) == 0)
            must_be_submitted(burpmq_submit_query(mq, "c:", &lists[i]));
    }
    for (burpmq_reply_t *reply; (reply = answer_receive(mq, NEVER));)
        answer_take(burpmq_reply_tag(reply), reply);
    return lists;
}

void progress_take(progress_t *progress, answer_t *list, nanos_t now)
{
    top_actions_update(&progress->actions, list->json, now);
    answer_clear(&progress->list);
    progress->list = *list;
    *list = (answer_t){0};
}

const top_action_t *progress_of(const progress_t *progress, const verdict_t *client)
{
    if (!is_backing_up(client))
        return NULL;
    /* A second backup of the client may show until burp has refused it. It has done less. */
    const top_action_t *backup = NULL;
    for (size_t i = 0; i < progress->actions.count; i++) {
        const top_action_t *action = &progress->actions.items[i];
        if (strcmp(action->client, client->name) == 0 && strcmp(action->name, "backup") == 0 &&
            (!backup || action->work > backup->work))
            backup = action;
    }
    return backup;
}
