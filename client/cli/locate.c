#include "client/cli/locate.h"

#include "base/runtime/alloc.h"
#include "client/cli/fleet.h"
#include "conf/keyring.h"

/* How long the other servers get once one has the client. A busy one may have a namesake. */
#define GRACE SECONDS(5)

typedef struct {
    const char *server;
    uint64_t request;  /* 0 once it has ended */
    failure_t outcome; /* BURPMQ_OK if the server has the client */
} probe_t;

typedef struct {
    const char *client;
    probe_t *probes;
    size_t count, found;
    const probe_t *preferred; /* that of `default`, or NULL */
} search_t;

static bool is_unsearched(const probe_t *probe)
{
    return probe->outcome.status != BURPMQ_OK && probe->outcome.status != BURPMQ_NOT_FOUND;
}

static void send_probes(search_t *search, burpmq_t *mq, const json_t *servers)
{
    char *query = must_format("c:%s", search->client);
    probe_t *probe = search->probes;
    JSON_FOREACH(server, servers) {
        *probe = (probe_t){json_text(server, "name"),
                           .outcome = {BURPMQ_TIMEOUT, {"it did not answer in time"}}};
        if (burpmq_set_server(mq, probe->server) == 0)
            probe->request = must_be_submitted(burpmq_submit_query(mq, query, probe));
        if (strcmp(probe->server, DEFAULT_SERVER) == 0)
            search->preferred = probe;
        probe++;
    }
    free(query);
}

static void receive_answers(search_t *search, burpmq_t *mq)
{
    nanos_t until = NEVER;
    for (burpmq_reply_t *reply; (reply = answer_receive(mq, until)); burpmq_reply_destroy(&reply)) {
        probe_t *probe = burpmq_reply_tag(reply);
        probe->request = 0;
        probe->outcome.status = burpmq_reply_status(reply);
        problem_set(&probe->outcome.problem, "%s", burpmq_reply_message(reply));
        search->found += probe->outcome.status == BURPMQ_OK;
        if (probe == search->preferred && probe->outcome.status == BURPMQ_OK)
            until = clock_now();
        else if (search->found && !(search->preferred && search->preferred->request))
            until = MIN(until, clock_now() + GRACE);
    }
    for (size_t i = 0; i < search->count; i++)
        burpmq_cancel(mq, search->probes[i].request);
    for (burpmq_reply_t *reply; (reply = burpmq_receive(mq, -1));)
        burpmq_reply_destroy(&reply);
}

/* Ends the sentence with each SERVER/CLIENT that the user could mean. */
static void add_choices(const search_t *search, const char *lead, problem_t *problem)
{
    for (size_t i = 0; i < search->count; i++) {
        if (search->probes[i].outcome.status != BURPMQ_OK)
            continue;
        problem_set(problem, "%s%s%s/%s", problem->text, lead, search->probes[i].server,
                    search->client);
        lead = " or ";
    }
}

static void explain_absence(const search_t *search, burpmq_t *mq, failure_t *failure)
{
    for (const probe_t *probe = search->probes; probe < search->probes + search->count; probe++) {
        if (!is_unsearched(probe))
            continue;
        *failure = probe->outcome;
        if (failure->status != BURPMQ_DENIED)
            problem_set(&failure->problem,
                        "found no client named \"%s\", but %s could not be searched: %s",
                        search->client, probe->server, probe->outcome.problem.text);
        return;
    }
    *failure = (failure_t){BURPMQ_NOT_FOUND, fleet_explain_absence(mq, "", search->client, false)};
}

static const char *take_only_match(const search_t *search)
{
    const probe_t *match = search->probes;
    while (match->outcome.status != BURPMQ_OK)
        match++;
    for (size_t i = 0; i < search->count; i++)
        if (is_unsearched(&search->probes[i]))
            output_note("using %s/%s, but %s could not be searched: %s", match->server,
                        search->client, search->probes[i].server,
                        search->probes[i].outcome.problem.text);
    return match->server;
}

static const char *decide(const search_t *search, burpmq_t *mq, failure_t *failure)
{
    const probe_t *preferred = search->preferred;
    if (preferred && preferred->outcome.status == BURPMQ_OK)
        return preferred->server;
    if (preferred && is_unsearched(preferred)) {
        *failure = preferred->outcome;
        add_choices(search, ". For another server's client, write ", &failure->problem);
    } else if (search->found > 1) {
        (void)FAIL_AS(failure, BURPMQ_BAD_QUERY, "%zu servers have a client named %s",
                      search->found, search->client);
        add_choices(search, ". Write ", &failure->problem);
    } else if (search->found) {
        return take_only_match(search);
    } else {
        explain_absence(search, mq, failure);
    }
    return NULL;
}

static const char *search_servers(burpmq_t *mq, const char *client, const json_t *servers,
                                  failure_t *failure)
{
    search_t search = {client};
    JSON_FOREACH(server, servers)
        search.count++;
    if (search.count < 2)
        return json_text(json_first(servers), "name");
    search.probes = must(calloc(search.count, sizeof *search.probes));
    send_probes(&search, mq, servers);
    receive_answers(&search, mq);
    const char *server = decide(&search, mq, failure);
    free(search.probes);
    return server;
}

bool locate_client(burpmq_t *mq, const char *client, char server[NAME_SIZE], failure_t *failure)
{
    answer_t status = {0};
    const json_t *servers = fleet_servers(&status, mq);
    *failure = status.failure;
    const char *name = servers ? search_servers(mq, client, servers, failure) : NULL;
    if (name)
        snprintf(server, NAME_SIZE, "%s", name);
    answer_clear(&status);
    return name != NULL;
}
