#include "worker/service.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "worker/service_parts.h"

lane_t service_lane(const service_t *service, const query_t *query)
{
    if (query->kind == QUERY_CLIENTS)
        return LANE_LISTING;
    if (bytes_hold(query->path, '\n'))
        return LANE_PARKED;
    for (size_t i = 0;
         query->kind == QUERY_LOG && i < MIN(service->quarantine_count, QUARANTINED_MAX); i++)
        if (service->quarantined[i] == backup_hash(query))
            return LANE_HEAVY;
    return query_browses(query) ? LANE_HEAVY : LANE_PLAIN;
}

void service_fail(service_t *service, request_t *request, status_t status, const char *text,
                  nanos_t now)
{
    fetches_leave(service->fetches, request);
    caller_fail(request, status, text, now);
}

static plan_t plan_versions(const service_t *service, nanos_t now)
{
    const versions_t *versions = pool_versions(service->pool);
    if (!versions) /* wait under a name that no caller can ask for: by its turn there is a child */
        return (plan_t){.ask = {.kind = QUERY_CLIENT, .client = bytes_of(":")}};
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out, "{\"client\":\"%s\",\"server\":\"%s\"", versions->client, versions->server);
    if (*versions->cname) {
        fputs(",\"cname\":", out);
        text_write_json(out, bytes_of(versions->cname));
    }
    putc('}', out);
    fclose(out);
    plan_t plan = {.reply = blob_of(bytes_of(must(text))), .asked_at = now};
    free(text);
    return plan;
}

/* Whether a path with a newline has an index to wait for. If not, the request is ended. */
static bool awaits_index(service_t *service, request_t *request, nanos_t now)
{
    status_t status = indexer_want(service->indexer, &request->query, true, now);
    if (status == STATUS_BUSY)
        caller_fail(request, status, NEWLINE_REFUSAL ", and too many backups wait to be indexed",
                    now);
    else if (status == STATUS_TOO_LARGE)
        caller_fail(request, status,
                    NEWLINE_REFUSAL ", and the index cannot list it within max_reply and memory",
                    now);
    else if (status != STATUS_OK)
        caller_fail(request, status, NEWLINE_REFUSAL ", and this backup cannot be indexed", now);
    return status == STATUS_OK;
}

/* A reply that has just been spliced is a copy of its own, unlike one that is shared. */
static void answer_from_memory(service_t *service, request_t *request, plan_t *plan, nanos_t now)
{
    size_t size = plan->reply->size;
    if (plan->reply->references == 1 && size > CHUNK_SIZE &&
        dispatch_bytes_held(service) + size > (size_t)service->settings->worker.max_held) {
        caller_fail(request, STATUS_BUSY, "large replies fill the worker's max_held", now);
    } else {
        service->books.metrics.memory_hits++;
        caller_answer(request, plan->reply, plan->asked_at, now);
    }
    blob_release(&plan->reply);
}

bool service_place(service_t *service, request_t *request, bool again, nanos_t now)
{
    if (caller_hold(request))
        return false;
    plan_t plan = request->for_versions ? plan_versions(service, now)
                                        : cache_plan(service->cache, request, now);
    lane_t lane = service_lane(service, &plan.ask);
    if (plan.reply) {
        answer_from_memory(service, request, &plan, now);
    } else if (pool_is_down(service->pool, now)) {
        caller_fail(request, STATUS_UNAVAILABLE, pool_problem(service->pool), now);
    } else if (lane != LANE_PARKED || awaits_index(service, request, now)) {
        fetches_join(service->fetches, request, &plan.ask, lane, again);
        return request->state == REQUEST_QUEUED;
    }
    return false;
}

static void resume(service_t *service, caller_t *caller, nanos_t now)
{
    for (request_t *request; (request = caller_release(caller));)
        service_place(service, request, false, now);
}

/* Background requests may fill half. The last quarter is for callers who have asked for little. */
static bool is_full(const service_t *service, const request_t *request)
{
    size_t most = (size_t)service->settings->worker.max_queue;
    size_t quarters = request->background ? 2 : request->caller->request_bytes > most / 16 ? 3 : 4;
    return service->books.request_bytes > most / 4 * quarters;
}

void service_request(service_t *service, caller_t *caller, const message_t *message, nanos_t now)
{
    query_t query;
    problem_t problem;
    bool is_query = message->type == MESSAGE_QUERY;
    if (is_query && !query_parse(&query, message->query, &problem)) {
        caller_refuse(caller, message->id, STATUS_BAD_QUERY, problem.text);
        return;
    }
    request_t *request = caller_add(caller, message, is_query ? &query : NULL, now);
    service->next_deadline = MIN(service->next_deadline, request->deadline);
    if (is_full(service, request)) {
        problem_set(&problem, "waiting requests fill the worker's max_queue of %" PRId64 " bytes",
                    service->settings->worker.max_queue);
        caller_fail(request, STATUS_BUSY, problem.text, now);
    } else {
        service_place(service, request, false, now);
    }
}

void service_cancel(service_t *service, caller_t *caller, uint64_t id, nanos_t now)
{
    request_t *request = caller_find(caller, id);
    if (request) {
        fetches_leave(service->fetches, request);
        caller_drop(request);
        resume(service, caller, now);
    }
}

void service_credit(service_t *service, caller_t *caller, uint64_t bytes, nanos_t now)
{
    caller_credit(caller, bytes, now);
    resume(service, caller, now);
}

static const char *why_late(const service_t *service, const request_t *request)
{
    if (request->state == REQUEST_HELD || request->state == REQUEST_SENDING)
        return "the deadline passed before the caller had read its replies";
    if (request->state == REQUEST_COVERED || request->fetch->attempt_count)
        return "the deadline passed while burp was working on the query";
    if (request->lane == LANE_PARKED)
        return "the deadline passed before the backup's files had been indexed";
    if (!pool_versions(service->pool))
        return "the deadline passed while burp's monitors were still warming up";
    return "the deadline passed in the queue, with every child busy. A larger pool may help";
}

static void expire(service_t *service, caller_t *caller, bool down, nanos_t now)
{
    TAILQ_FOREACH_SAFE(request, &caller->requests, in_caller) {
        if (down && request->state == REQUEST_QUEUED)
            service_fail(service, request, STATUS_UNAVAILABLE, pool_problem(service->pool), now);
        else if (now >= request->deadline)
            service_fail(service, request, STATUS_TIMEOUT, why_late(service, request), now);
        else
            service->next_deadline = MIN(service->next_deadline, request->deadline);
    }
    resume(service, caller, now);
}

void service_tick(service_t *service, nanos_t now)
{
    SEATS_FOREACH(seat, pool_seats(service->pool))
        if (seat->attempt)
            dispatch_check_attempt(service, seat, now);
    pool_tick(service->pool, now);
    lru_tidy(service->memory, now);

    bool down = queue_size(service->queue) && pool_is_down(service->pool, now);
    if (down || now >= service->next_deadline) {
        service->next_deadline = NEVER;
        caller_t *caller;
        TAILQ_FOREACH(caller, &service->callers, in_service)
            expire(service, caller, down, now);
    }
    service_dispatch(service, now);
}

caller_t *service_open(service_t *service, uint64_t id, caller_send_fn *send, void *arg)
{
    caller_t *caller = caller_new(id, &service->books, send, arg);
    TAILQ_INSERT_TAIL(&service->callers, caller, in_service);
    return caller;
}

void service_close(service_t *service, caller_t **caller)
{
    TAILQ_FOREACH_SAFE(request, &(*caller)->requests, in_caller) {
        fetches_leave(service->fetches, request);
        caller_drop(request);
    }
    TAILQ_REMOVE(&service->callers, *caller, in_service);
    caller_destroy(caller);
}

bool service_is_idle(const service_t *service)
{
    return service->books.request_bytes == 0;
}

metrics_t service_metrics(const service_t *service, nanos_t now)
{
    metrics_t metrics = service->books.metrics;
    pool_count(service->pool, &metrics, now);
    metrics.queued = queue_size(service->queue);
    metrics.held_bytes = dispatch_bytes_held(service);
    metrics.memory_bytes = lru_size(service->memory);
    metrics.indexes_built = indexer_built(service->indexer);
    metrics.memory_budget = (uint64_t)service->settings->worker.memory;
    return metrics;
}

const char *service_problem(const service_t *service)
{
    return pool_problem(service->pool);
}

service_t *service_new(loop_t *loop, const settings_t *settings, nanos_t now)
{
    service_t *service = NEW(service_t);
    service->settings = service->books.settings = settings;
    TAILQ_INIT(&service->callers);
    service->queue = queue_new();
    service->fetches = fetches_new(service->queue);
    service->memory = lru_new(&settings->worker.memory);
    service->indexer = indexer_new(settings, service->memory);
    service->cache = cache_new(settings, service->memory, service->indexer);
    service->pool = pool_new(loop, settings, dispatch_on_child, service, now);
    service->client_list = client_list_new(pool_seats(service->pool));
    service->next_deadline = NEVER;
    return service;
}

void service_destroy(service_t **service_p)
{
    service_t *service = *service_p;
    if (!service)
        return;
    SEATS_FOREACH(seat, pool_seats(service->pool))
        dispatch_drop_attempt(service, seat, 0);
    client_list_destroy(&service->client_list);
    pool_destroy(&service->pool);
    cache_destroy(&service->cache);
    indexer_destroy(&service->indexer);
    lru_destroy(&service->memory);
    fetches_destroy(&service->fetches);
    queue_destroy(&service->queue);
    free(service);
    *service_p = NULL;
}
