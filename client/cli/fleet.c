#include "client/cli/fleet.h"

#include "client/cli/near.h"

/* The names only serve hints, which are not worth a query to burp or a long wait. */
enum { NAMES_MAX_AGE_SECONDS = 60, NAMES_TIMEOUT_SECONDS = 2 };

/* `server` is the entry in the broker's status. */
typedef void name_fn(void *arg, const json_t *server, const char *client);

const json_t *fleet_servers(answer_t *status, burpmq_t *mq)
{
    answer_take(status, burpmq_servers(mq));
    const json_t *servers = json_get(status->json, "servers");
    if (status->json && !json_first(servers))
        status->failure = (failure_t){BURPMQ_UNAVAILABLE, {FLEET_IS_EMPTY}};
    return json_first(servers) ? servers : NULL;
}

/* Returns whether every server has answered. */
static bool visit_names(burpmq_t *mq, const char *only, name_fn *visit, void *arg)
{
    burpmq_set_max_age(mq, NAMES_MAX_AGE_SECONDS);
    burpmq_set_timeout(mq, NAMES_TIMEOUT_SECONDS);
    answer_t status = {0}, list = {0};
    const json_t *servers = fleet_servers(&status, mq);
    JSON_FOREACH(server, servers)
        if (fleet_includes(server, only) && burpmq_set_server(mq, json_text(server, "name")) == 0)
            must_be_submitted(burpmq_submit_query(mq, "c:", (void *)server));
    bool is_complete = servers != NULL;
    for (burpmq_reply_t *reply; (reply = burpmq_receive(mq, -1)); answer_clear(&list)) {
        const json_t *server = burpmq_reply_tag(reply);
        if (!server) { /* of a stream that the command has abandoned */
            burpmq_cancel(mq, burpmq_reply_id(reply));
            burpmq_reply_destroy(&reply);
            continue;
        }
        answer_take(&list, reply);
        is_complete &= list.json != NULL;
        JSON_FOREACH(client, json_get(list.json, "clients"))
            visit(arg, server, json_text(client, "name"));
    }
    answer_clear(&status);
    return is_complete;
}

static void offer_name(void *near, const json_t *server, const char *client)
{
    char prefix[NEAR_NAME_SIZE] = "";
    if (server->next || server != server->parent->first)
        snprintf(prefix, sizeof prefix, "%s/", json_text(server, "name"));
    near_offer(near, prefix, client);
}

problem_t fleet_explain_absence(burpmq_t *mq, const char *server, const char *client,
                                bool may_be_hidden)
{
    near_t near = {client};
    visit_names(mq, NULL, offer_name, &near);
    problem_t problem;
    problem_set(&problem, "found no client named \"%s\"%s%s", client, *server ? " on " : "",
                server);
    const char *stop = near_suggest(&near, &problem) ? "" : ".";
    if (may_be_hidden)
        problem_set(&problem, "%s%s If burp has one, add burpmq's own client to its restore_client",
                    problem.text, stop);
    return problem;
}

static void try_filters(void *filters, const json_t *server, const char *client)
{
    filters_select(filters, json_text(server, "name"), client, NULL);
}

void fleet_check_filters(burpmq_t *mq, const char *only, const options_t *options)
{
    filters_t filters = filters_read(options);
    if (filters.count && visit_names(mq, only, try_filters, &filters))
        filters_warn_of_unmatched(&filters);
    filters_clear(&filters);
}
