#include "worker/service.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/table.h"
#include "worker/pool.h"
#include "worker/recall.h"
#include "worker/roster.h"
#include "worker/topic.h"

enum {
    CHILDREN_LOST_MAX = 3, /* then it is the query that kills them */
    HAZARDS_MAX = 64,
};

struct service {
    const settings_t *settings;
    books_t books;
    TAILQ_HEAD(, caller) callers;
    queue_t *queue;
    topics_t *topics;
    recall_t *recall;
    pool_t *pool;
    roster_t *roster;
    bool chores_turn;      /* the lister takes chores and requests by turns */
    nanos_t next_deadline; /* none is earlier */

    /* Backups whose queries have killed a child. They are kept away from the last one. */
    uint64_t hazards[HAZARDS_MAX];
    size_t hazard_count;
};

static uint64_t hazard_key(const query_t *query)
{
    return table_hash(query->client) + query->backup;
}

static lane_t lane_for(const service_t *service, const query_t *query)
{
    if (query->kind == QUERY_CLIENTS)
        return LANE_LISTING;
    for (size_t i = 0; query->kind == QUERY_LOG && i < MIN(service->hazard_count, HAZARDS_MAX); i++)
        if (service->hazards[i] == hazard_key(query))
            return LANE_HEAVY;
    return query_browses(query) ? LANE_HEAVY : LANE_PLAIN;
}

static void note_hazard(service_t *service, const query_t *query)
{
    if (query->kind == QUERY_LOG)
        service->hazards[service->hazard_count++ % HAZARDS_MAX] = hazard_key(query);
}

static void fail(service_t *service, request_t *request, status_t status, const char *text,
                 nanos_t now)
{
    topics_leave(service->topics, request);
    caller_fail(request, status, text, now);
}

static plan_t plan_versions(const service_t *service, nanos_t now)
{
    const versions_t *versions = pool_versions(service->pool);
    if (!versions) /* wait under a name that no caller can ask for: by its turn there is a child */
        return (plan_t){.ask = {.kind = QUERY_CLIENT, .client = bytes_of(":")}};
    char text[128];
    snprintf(text, sizeof text, "{\"client\":\"%s\",\"server\":\"%s\"}", versions->client,
             versions->server);
    return (plan_t){.reply = blob_of(bytes_of(text)), .asked_at = now};
}

/* Ends a loose request if burp needn't or can't be asked, or holds it back. Otherwise returns
 * false, with what to ask. */
static bool settle(service_t *service, request_t *request, query_t *ask, nanos_t now)
{
    if (caller_hold(request))
        return true;
    plan_t plan =
        request->for_versions ? plan_versions(service, now) : recall_plan(service->recall, request);
    *ask = plan.ask;
    if (plan.reply) {
        service->books.figures.memory_hits++;
        caller_answer(request, plan.reply, plan.asked_at, now);
        blob_release(&plan.reply);
    } else if (bytes_hold(ask->path, '\n')) {
        caller_fail(request, STATUS_BAD_QUERY,
                    "burp cannot be asked for a path that holds a newline. p:* lists it", now);
    } else if (pool_is_down(service->pool, now)) {
        caller_fail(request, STATUS_UNAVAILABLE, pool_problem(service->pool), now);
    } else {
        return false;
    }
    return true;
}

static void wait_for(service_t *service, request_t *request, const query_t *query, bool again)
{
    topics_join(service->topics, request, query, lane_for(service, query), again);
}

static void resume(service_t *service, caller_t *caller, nanos_t now)
{
    query_t ask;
    for (request_t *request; (request = caller_release(caller));)
        if (!settle(service, request, &ask, now))
            wait_for(service, request, &ask, false);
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
    } else if (!settle(service, request, &query, now)) {
        wait_for(service, request, &query, false);
    }
}

void service_cancel(service_t *service, caller_t *caller, uint64_t id, nanos_t now)
{
    request_t *request = caller_find(caller, id);
    if (request) {
        topics_leave(service->topics, request);
        caller_drop(request);
        resume(service, caller, now);
    }
}

void service_credit(service_t *service, caller_t *caller, uint64_t bytes, nanos_t now)
{
    caller_credit(caller, bytes, now);
    resume(service, caller, now);
}

static bool start_chore(service_t *service, seat_t *seat, nanos_t now)
{
    query_t query;
    if (!roster_next_chore(service->roster, &query, now))
        return false;
    char buffer[QUERY_TEXT_SIZE];
    seat->job = job_new(NULL, lane_for(service, &query), service->settings->burp.timeout, now);
    child_ask(seat->child, query_format(&query, buffer));
    service->books.figures.upkeep_queries++;
    return true;
}

static bool start_request(service_t *service, seat_t *seat, unsigned lanes, nanos_t now)
{
    for (request_t *request; (request = queue_pop(service->queue, lanes));) {
        /* Much can have changed while it waited. */
        query_t ask;
        topics_leave(service->topics, request);
        if (settle(service, request, &ask, now))
            continue;
        wait_for(service, request, &ask, true);
        if (request->state != REQUEST_QUEUED || !(lanes & 1U << request->lane))
            continue;

        const settings_t *settings = service->settings;
        nanos_t limit =
            query_browses(&ask) ? settings->burp.browse_timeout : settings->burp.timeout;
        seat->job = topics_start_job(service->topics, request, limit, now);
        child_ask(seat->child, request->topic->text);
        service->books.figures.burp_queries++;
        return true;
    }
    return false;
}

static void employ_lister(service_t *service, seat_t *lister, nanos_t now)
{
    unsigned lanes = 1U << LANE_PLAIN;
    if (roster_may_list(service->roster, now))
        lanes |= 1U << LANE_LISTING;
    if (pool_is_alone(service->pool, lister))
        lanes |= 1U << LANE_HEAVY;
    bool chore_first = service->chores_turn;
    if (chore_first && start_chore(service, lister, now))
        service->chores_turn = false;
    else if (start_request(service, lister, lanes, now))
        service->chores_turn = true;
    else if (!chore_first)
        start_chore(service, lister, now);
}

void service_dispatch(service_t *service, nanos_t now)
{
    pool_retire(service->pool, now);
    if (queue_holds(service->queue, LANE_LISTING))
        roster_want(service->roster, now);
    roster_tend(service->roster, now);
    seat_t *lister = roster_lister(service->roster);
    /* Always in the same order, so that under a light load the last ones rest by themselves. */
    SEATS_FOREACH(seat, pool_seats(service->pool))
        if (seat != lister && seat_is_free(seat))
            start_request(service, seat, 1U << LANE_PLAIN | 1U << LANE_HEAVY, now);
    if (lister && seat_is_free(lister))
        employ_lister(service, lister, now);
}

/* Ends the requests that the job is young enough for. Any others go on waiting. */
static void deliver(service_t *service, job_t *job, status_t status, const char *text, nanos_t now)
{
    topic_t *topic = job->topic;
    if (!topic)
        return;
    if (status == STATUS_OK)
        recall_learn(service->recall, topic->text, job->reply, job->asked_at, now);
    else
        recall_unlearn(service->recall, topic->text);

    figures_t *figures = &service->books.figures;
    bool first = true;
    TAILQ_FOREACH_SAFE(request, &topic->requests, in_topic) {
        if (request->not_before > job->asked_at)
            continue;
        figures->memory_misses++;
        figures->requests_merged += !first;
        first = false;
        topics_leave(service->topics, request);
        if (status == STATUS_OK)
            caller_answer(request, job->reply, job->asked_at, now);
        else
            caller_fail(request, status, text, now);
    }
    topics_end_job(service->topics, job);
}

static void end_job(service_t *service, seat_t *seat, nanos_t now)
{
    if (seat->job)
        topics_end_job(service->topics, seat->job);
    job_destroy(&seat->job);
    seat->idle_since = now;
}

static size_t bytes_held(const service_t *service)
{
    size_t size = service->books.figures.held_bytes;
    SEATS_FOREACH(seat, pool_seats(service->pool))
        size += seat->job && seat->job->reply ? seat->job->reply->size : 0;
    return size;
}

static void on_body(service_t *service, job_t *job, bytes_t part, nanos_t now)
{
    if (!job->reply)
        return;
    const settings_t *settings = service->settings;
    size_t size = job->reply->size + part.size;
    status_t status = STATUS_TOO_LARGE;
    problem_t problem;
    int64_t most = MIN(settings->worker.max_reply, settings->worker.max_held);
    if (size > (size_t)most) {
        problem_set(&problem, "the reply is over the worker's %s of %" PRId64 " bytes",
                    most == settings->worker.max_reply ? "max_reply" : "max_held", most);
    } else if (size > CHUNK_SIZE &&
               bytes_held(service) + part.size > (size_t)settings->worker.max_held) {
        status = STATUS_BUSY;
        problem_set(&problem, "large replies fill the worker's max_held of %" PRId64 " bytes",
                    settings->worker.max_held);
    } else if (!job_feed(job, part)) {
        problem_set(&problem,
                    "the worker has no memory for over %zu bytes of reply. Lower max_reply, or "
                    "give it more",
                    size);
    } else {
        return;
    }
    job_discard(job);
    deliver(service, job, status, problem.text, now);
}

/* Whether the reply holds for every child, and not just for one that is behind. */
static bool is_current(service_t *service, seat_t *seat, status_t status, const char *text,
                       nanos_t now)
{
    job_t *job = seat->job;
    if (status == STATUS_OK && job->lane == LANE_LISTING)
        return roster_accept(service->roster, seat, job->reply, now);
    if (status == STATUS_NOT_FOUND && job->topic &&
        bytes_start_with(bytes_of(text), JOB_NO_SUCH_CLIENT))
        return roster_confirm_absence(service->roster, seat, job->topic->query.client, now);
    return true;
}

static void on_ended(service_t *service, seat_t *seat, nanos_t now)
{
    job_t *job = seat->job;
    if (job->reply) {
        problem_t problem = {""};
        status_t status = job_conclude(job, &problem);
        if (job->invalid && job->topic) {
            log_warning("burp's reply to %.*s is not valid JSON", BYTES_ARGS(job->topic->text));
            note_hazard(service, &job->topic->query);
        }
        if (is_current(service, seat, status, problem.text, now))
            deliver(service, job, status, problem.text, now);
    }
    if (job->invalid)
        pool_dismiss(service->pool, seat, NULL, now);
    end_job(service, seat, now);
}

static void on_lost(service_t *service, seat_t *seat, nanos_t now)
{
    const job_t *job = seat->job;
    if (job && job->topic && job->begun) {
        note_hazard(service, &job->topic->query);
        problem_t problem;
        problem_set(&problem, "%d children were lost while answering. The last time, %s",
                    CHILDREN_LOST_MAX, pool_problem(service->pool));
        TAILQ_FOREACH_SAFE(request, &job->topic->requests, in_topic)
            if (request->cover == job && ++request->children_lost == CHILDREN_LOST_MAX)
                fail(service, request, STATUS_BURP_ERROR, problem.text, now);
    }
    end_job(service, seat, now);
}

static void on_child(void *arg, seat_t *seat, child_event_t event, bytes_t part, nanos_t now)
{
    service_t *service = arg;
    if (event == CHILD_BEGAN) {
        seat->job->begun = true;
        return;
    }
    if (event == CHILD_BODY) {
        on_body(service, seat->job, part, now);
        return;
    }
    if (event == CHILD_ENDED)
        on_ended(service, seat, now);
    else if (event == CHILD_FAILED)
        on_lost(service, seat, now);
    service_dispatch(service, now);
}

/* A request's own deadline may be longer than the time limit, and then it holds. */
static bool is_awaited(const job_t *job)
{
    const request_t *request;
    if (job->topic && job->begun)
        TAILQ_FOREACH(request, &job->topic->requests, in_topic)
            if (request->not_before <= job->asked_at && request->arrived_at < job->overdue_at)
                return true;
    return false;
}

static void check_job(service_t *service, seat_t *seat, nanos_t now)
{
    job_t *job = seat->job;
    bool overdue = now >= job->overdue_at ||
                   (!job->begun && now >= job->asked_at + service->settings->burp.timeout);
    if (overdue && !is_awaited(job)) {
        const char *reason =
            job->begun ? NULL
                       : "burp has stopped answering: a monitor was silent for all of timeout";
        if (job->begun)
            log_warning("gave up on a burp monitor that overran its time limit");
        end_job(service, seat, now);
        pool_dismiss(service->pool, seat, reason, now);
    } else if (job->topic && !job->hedged &&
               (job_is_ignored(job, now) || (overdue && job->topic->job_count == 1))) {
        topics_uncover(service->topics, job);
    }
}

static const char *why_late(const service_t *service, const request_t *request)
{
    if (request->state == REQUEST_HELD || request->state == REQUEST_SENDING)
        return "the deadline passed before the caller had read its replies";
    if (request->state == REQUEST_COVERED || request->topic->job_count)
        return "the deadline passed while burp was working on the query";
    if (!pool_versions(service->pool))
        return "the deadline passed while burp's monitors were still warming up";
    return "the deadline passed in the queue, with every child busy. A larger pool may help";
}

static void expire(service_t *service, caller_t *caller, bool down, nanos_t now)
{
    TAILQ_FOREACH_SAFE(request, &caller->requests, in_caller) {
        if (down && request->state == REQUEST_QUEUED)
            fail(service, request, STATUS_UNAVAILABLE, pool_problem(service->pool), now);
        else if (now >= request->deadline)
            fail(service, request, STATUS_TIMEOUT, why_late(service, request), now);
        else
            service->next_deadline = MIN(service->next_deadline, request->deadline);
    }
    resume(service, caller, now);
}

void service_tick(service_t *service, nanos_t now)
{
    SEATS_FOREACH(seat, pool_seats(service->pool))
        if (seat->job)
            check_job(service, seat, now);
    pool_tick(service->pool, now);
    recall_tick(service->recall, now);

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
        topics_leave(service->topics, request);
        caller_drop(request);
    }
    TAILQ_REMOVE(&service->callers, *caller, in_service);
    caller_destroy(caller);
}

bool service_is_idle(const service_t *service)
{
    return service->books.request_bytes == 0;
}

figures_t service_figures(const service_t *service, nanos_t now)
{
    figures_t figures = service->books.figures;
    pool_count(service->pool, &figures, now);
    figures.queued = queue_size(service->queue);
    figures.held_bytes = bytes_held(service);
    figures.memory_bytes = recall_size(service->recall);
    figures.memory_budget = (uint64_t)service->settings->worker.memory;
    return figures;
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
    service->topics = topics_new(service->queue);
    service->recall = recall_new(settings);
    service->pool = pool_new(loop, settings, on_child, service, now);
    service->roster = roster_new(pool_seats(service->pool));
    service->next_deadline = NEVER;
    return service;
}

void service_destroy(service_t **service_p)
{
    service_t *service = *service_p;
    if (!service)
        return;
    SEATS_FOREACH(seat, pool_seats(service->pool))
        end_job(service, seat, 0);
    roster_destroy(&service->roster);
    pool_destroy(&service->pool);
    recall_destroy(&service->recall);
    topics_destroy(&service->topics);
    queue_destroy(&service->queue);
    free(service);
    *service_p = NULL;
}
