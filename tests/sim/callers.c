#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "tests/sim/sim.h"

enum { CALLERS = 4, REQUESTS_MAX = 1024 };

typedef struct {
    uint64_t id;
    uint64_t unread; /* bytes that it has not given credit for */
    bool stalled;
} caller_model_t;

typedef struct {
    bool open;
    bool is_probe;
    bool surveys; /* it calls one of the inventory's methods */
    caller_model_t *caller;
    message_type_t type;
    char text[48];
    query_t query;
    nanos_t not_before, timeout, deadline;
    uint64_t window, unread; /* of a stream */
    blob_t *reply;
} request_model_t;

static struct {
    caller_model_t callers[CALLERS];
    uint64_t last_caller;
    request_model_t requests[REQUESTS_MAX]; /* by id */
    size_t count, first_open;
    bool link_is_full;
    nanos_t listed_at; /* the newest `c:` so far */
    int listed[CLIENTS];
} world;

#define OPEN_REQUESTS_FOREACH(request)                                 \
    for (request_model_t *request = world.requests + world.first_open; \
         (request) <= world.requests + world.count; (request)++)       \
        if ((request)->open)

static uint64_t id_of(const request_model_t *request)
{
    return (uint64_t)(request - world.requests);
}

static void end(request_model_t *request)
{
    request->open = false;
    blob_release(&request->reply);
    while (world.first_open < world.count && !world.requests[world.first_open].open)
        world.first_open++;
}

/* Reads the generations that a list shows, and checks that none is older than in an earlier one. */
static void check_list(const json_t *clients, nanos_t time, int view[CLIENTS])
{
    size_t i = 0;
    JSON_FOREACH(row, clients) {
        int64_t timestamp = json_integer(json_first(json_get(row, "backups")), "timestamp");
        view[i] = (int)(timestamp - OLD_TIME - 1);
        if (time >= world.listed_at && view[i] < world.listed[i])
            sim_broken("Fresh", "c: went backwards for c%zu", i);
        i++;
    }
    if (time >= world.listed_at) {
        world.listed_at = time;
        memcpy(world.listed, view, sizeof world.listed);
    }
}

static void check_reply(const request_model_t *request)
{
    static const char label[] = "\"labels\":[\"";
    bytes_t reply = blob_bytes(request->reply);
    const char *stamp = memmem(reply.data, reply.size, label, strlen(label));
    if (!stamp)
        sim_broken("Exact", "%s has no client", request->text);
    nanos_t time = strtoll(stamp + strlen(label), NULL, 10);
    if (time < request->not_before)
        sim_broken("Fresh", "%s is %g s too old", request->text,
                   to_seconds(request->not_before - time));
    int view[CLIENTS] = {0};
    if (request->query.kind == QUERY_CLIENTS) {
        json_t *json = json_parse(reply);
        check_list(json_get(json, "clients"), time, view);
        json_destroy(&json);
    }
    char *truth = model_reply(&request->query, time, view);
    if (!bytes_are(reply, truth))
        sim_broken("Exact", "%s gave %.*s", request->text, (int)MIN(reply.size, 600), reply.data);
    free(truth);
}

static void check_walk(const request_model_t *request)
{
    size_t client = model_client(request->query.client);
    for (int generation = model_generation(client, request->not_before);
         generation <= model_generation(client, sim.now); generation++) {
        char *truth = model_walk(&request->query, generation);
        bool same = bytes_are(blob_bytes(request->reply), truth);
        free(truth);
        if (same)
            return;
    }
    sim_broken("Exact", "the walk of %s is of no recent backup", request->text);
}

/* No backup in the model has failed, and none is recent. */
static void check_survey(const request_model_t *request)
{
    bytes_t rest = blob_bytes(request->reply);
    do {
        json_t *row = json_parse(bytes_take_until(&rest, '\n'));
        bool is_wrong =
            !row || json_get(row, "cause") || strcmp(json_text(row, "severity"), "ok") == 0;
        json_destroy(&row);
        if (is_wrong)
            sim_broken("No false OK", "%s gave %.*s", request->text,
                       BYTES_ARGS(blob_bytes(request->reply)));
    } while (bytes_skip(&rest, "\n") && rest.size);
}

static void check_failure(const request_model_t *request, status_t status, bytes_t text)
{
    const query_t *query = &request->query;
    bool is_missing = (query->kind != QUERY_CLIENTS && model_client(query->client) == CLIENTS) ||
                      query->backup > 2 || (request->window && bytes_hold(query->path, 'z'));
    bool lacks_index =
        (request->window || bytes_hold(query->path, '\n')) && sim.settings->worker.memory < 1 << 20;
    if (status == STATUS_NOT_FOUND && !is_missing && !request->surveys)
        sim_broken("Exact", "%s was not found", request->text);
    if (!text.size || (request->is_probe && status != STATUS_NOT_FOUND && !lacks_index))
        sim_broken("Answered", "in the calm, %s ended with %s: %.*s", request->text,
                   status_name(status), BYTES_ARGS(text));
}

static void take_payload(request_model_t *request, const message_t *message)
{
    if (!message->payload.size)
        return;
    if (request->caller->unread >= (uint64_t)sim.settings->worker.max_unread ||
        (request->window && request->unread >= request->window) || world.link_is_full)
        sim_broken("Bounded", "%s was sent without credit", request->text);
    if (message->offset != request->reply->size || message->payload.size > CHUNK_SIZE)
        sim_broken("Exact", "the chunks of %s do not fit together", request->text);
    blob_add(request->reply, message->payload);
    request->caller->unread += message->payload.size;
    if (request->window) {
        request->unread += message->payload.size;
        request->deadline = sim.now + request->timeout;
    }
}

static void receive(void *arg, const message_t *message)
{
    request_model_t *request = &world.requests[message->id];
    if (!request->open)
        sim_broken("Answered", "%s was sent something after its end", request->text);
    take_payload(request, message);
    status_t status = status_parse(message->status);
    if (message->type == MESSAGE_CHUNK ||
        (status == STATUS_OK && request->reply->size < message->size))
        return;
    if (status != STATUS_OK)
        check_failure(request, status, message->text);
    else if (request->surveys)
        check_survey(request);
    else if (request->window)
        check_walk(request);
    else if (request->type == MESSAGE_QUERY)
        check_reply(request);
    end(request);
}

static bool has_room(void *arg)
{
    return !world.link_is_full;
}

static void tell(const caller_model_t *caller, message_t message)
{
    message.caller = caller->id;
    session_receive(sim.session, &message, sim.now);
}

static void choose_query(request_model_t *request, bool walks)
{
    static const char *const clients[] = {"c0", "c0", "c0", "c1", "c1", "c2", "nobody"};
    static const char *const numbers[] = {"1", "2", "2", "2", "2", "2", "9"};
    static const char *const ends[] = {
        ":p:/",      ":p:/d",     ":p:/e",           ":p:/z", ":p:/d/z", ":p:/n\nl",
        ":l:backup", ":l:backup", ":l:backup_stats", "",      ":p:*"};
    const char *client = SIM_PICK(clients), *number = SIM_PICK(numbers);
    uint64_t shape = walks ? 2 : sim_random(8);
    if (shape < 2)
        snprintf(request->text, sizeof request->text, "c:%s", shape ? client : "");
    else
        snprintf(request->text, sizeof request->text, "c:%s:b:%s%s", client, number,
                 ends[sim_random(walks ? 5 : COUNT_OF(ends))]);
    (void)!query_parse(&request->query, bytes_of(request->text), &(problem_t){0});
}

static void make_survey(request_model_t *request, message_t *message)
{
    static const char *const methods[] = {"health", "health", "backups", "failure"};
    message->method = bytes_of(SIM_PICK(methods));
    message->payload = bytes_of(bytes_are(message->method, "backups") ? "{\"counters\":true}" : "");
    request->surveys = true;
    if (!bytes_are(message->method, "health"))
        message->window = request->window = 0;
    else if (sim_one_in(2))
        message->client = (bytes_t){0};
}

static void ask(caller_model_t *caller)
{
    static const uint64_t timeouts_ms[] = {5, 300, 2000, 10000, 30000},
                          ages_ms[] = {0, 0, 2000, 60000};
    static const uint64_t windows[] = {1, 200, STREAM_WINDOW};
    if (world.count + 1 == REQUESTS_MAX)
        return;
    request_model_t *request = &world.requests[++world.count];
    message_t message = {
        .type = sim_one_in(8)    ? MESSAGE_CALL
                : sim_one_in(30) ? MESSAGE_VERSIONS
                                 : MESSAGE_QUERY,
        .id = world.count,
        .timeout_ms = sim.calm ? 60000 : SIM_PICK(timeouts_ms),
    };
    message.max_age_ms = SIM_PICK(ages_ms);
    message.priority = message_priority(sim_one_in(4));
    *request = (request_model_t){
        .open = true,
        .is_probe = sim.calm,
        .caller = caller,
        .type = message.type,
        .not_before = sim.now - MILLISECONDS(message.max_age_ms),
        .timeout = MILLISECONDS(message.timeout_ms),
        .deadline = sim.now + MILLISECONDS(message.timeout_ms),
        .reply = blob_new(),
    };
    choose_query(request, message.type == MESSAGE_CALL);
    message.query = bytes_of(request->text);
    char params[64];
    if (message.type == MESSAGE_CALL) {
        snprintf(params, sizeof params, "{\"backup\":%" PRIu32 ",\"path\":\"%.*s\"}",
                 request->query.backup, BYTES_ARGS(request->query.path));
        message.method = bytes_of("walk");
        message.client = request->query.client;
        message.payload = bytes_of(params);
        message.window = request->window =
            sim.wide_files > 100 ? STREAM_WINDOW / 8 : SIM_PICK(windows);
    }
    if (message.type == MESSAGE_CALL && sim_one_in(3))
        make_survey(request, &message);
    tell(caller, message);
}

static void replace(caller_model_t *caller)
{
    OPEN_REQUESTS_FOREACH(request)
        if (request->caller == caller)
            end(request);
    *caller = (caller_model_t){.id = ++world.last_caller};
}

static void cancel_one(void)
{
    request_model_t *request =
        &world.requests[world.first_open + sim_random(world.count + 1 - world.first_open)];
    if (request->open) {
        end(request);
        tell(request->caller, (message_t){.type = MESSAGE_CANCEL, .id = id_of(request)});
    }
}

void callers_act(void)
{
    caller_model_t *caller = &SIM_PICK(world.callers);
    uint64_t deed = sim_random(100);
    if (deed < 62) {
        ask(caller);
    } else if (deed < 64) {
        for (int i = 0; i < 15; i++)
            ask(caller);
    } else if (deed < 80) {
        cancel_one();
    } else if (deed < 90) {
        caller->stalled = !caller->stalled;
    } else if (deed < 97) {
        world.link_is_full = !world.link_is_full && sim_one_in(3);
    } else if (deed < 99) {
        tell(caller, (message_t){.type = MESSAGE_GONE});
        replace(caller);
    } else {
        session_reset(sim.session);
        for (size_t i = 0; i < CALLERS; i++)
            replace(&world.callers[i]);
    }
}

void callers_probe(void)
{
    ask(&SIM_PICK(world.callers));
}

bool callers_read(void)
{
    bool any = sim.calm && world.link_is_full;
    world.link_is_full &= !sim.calm;
    OPEN_REQUESTS_FOREACH(request) {
        if (request->unread && (sim.calm || !request->caller->stalled)) {
            request->deadline = sim.now + request->timeout;
            tell(request->caller, (message_t){.type = MESSAGE_CREDIT,
                                              .id = id_of(request),
                                              .bytes = request->unread});
            request->unread = 0;
            any = true;
        }
    }
    for (caller_model_t *caller = world.callers; caller < world.callers + CALLERS; caller++) {
        if (caller->unread >= CREDIT_STEP && (sim.calm || !caller->stalled)) {
            tell(caller, (message_t){.type = MESSAGE_CREDIT, .bytes = caller->unread});
            caller->unread = 0;
            any = true;
        }
    }
    return any;
}

void callers_check_deadlines(void)
{
    OPEN_REQUESTS_FOREACH(request)
        if (sim.now >= request->deadline)
            sim_broken("Answered", "%s has outlived its deadline", request->text);
}

size_t callers_open_requests(void)
{
    size_t count = 0;
    OPEN_REQUESTS_FOREACH(request)
        count++;
    return count;
}

transport_t callers_open(void)
{
    memset(&world, 0, sizeof world);
    for (size_t i = 0; i < CALLERS; i++)
        replace(&world.callers[i]);
    return (transport_t){receive, has_room};
}
