/* The half of the service that gives children their jobs, and deals with what comes of them. */
#include <inttypes.h>

#include "base/runtime/log.h"
#include "worker/service_parts.h"

enum { CHILDREN_LOST_MAX = 3 }; /* then it is the query that kills them */

static void note_hazard(service_t *service, const query_t *query)
{
    if (query->kind == QUERY_LOG)
        service->hazards[service->hazard_count++ % HAZARDS_MAX] = backup_hash(query);
}

static void ask(seat_t *seat, job_t *job, const query_t *query)
{
    char buffer[QUERY_TEXT_SIZE];
    seat->job = job;
    child_ask(seat->child, query_format(query, buffer));
}

static bool start_chore(service_t *service, seat_t *seat, nanos_t now)
{
    query_t query;
    if (!roster_next_chore(service->roster, &query, now))
        return false;
    ask(seat, job_new(NULL, service_lane(service, &query), service->settings->burp.timeout, now),
        &query);
    service->books.figures.upkeep_queries++;
    return true;
}

/* It goes ahead of the browses that wait, which it may well answer. On an only child, it lets the
 * small queries go first. */
static bool start_indexing(service_t *service, seat_t *seat, unsigned lanes, nanos_t now)
{
    bool needed =
        seat == roster_lister(service->roster) &&
        (queue_holds(service->queue, LANE_PLAIN) || queue_holds(service->queue, LANE_LISTING));
    if (needed || !(lanes & 1U << LANE_HEAVY))
        return false;
    query_t query;
    job_t *job = indexer_start_job(service->indexer, &query, now);
    if (job) {
        ask(seat, job, &query);
        service->books.figures.burp_queries++;
    }
    return job != NULL;
}

static bool start_request(service_t *service, seat_t *seat, unsigned lanes, nanos_t now)
{
    for (request_t *request; !start_indexing(service, seat, lanes, now);) {
        if (!(request = queue_pop(service->queue, lanes)))
            return false;
        /* Much can have changed while it waited. */
        topics_leave(service->topics, request);
        if (!service_place(service, request, true, now) || !(lanes & 1U << request->lane))
            continue;
        if (start_indexing(service, seat, lanes, now))
            break;

        const query_t *query = &request->topic->query;
        const settings_t *settings = service->settings;
        nanos_t limit =
            query_browses(query) ? settings->burp.browse_timeout : settings->burp.timeout;
        ask(seat, topics_start_job(service->topics, request, limit, now), query);
        service->books.figures.burp_queries++;
        break;
    }
    return true;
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
    bool browses_wait =
        queue_holds(service->queue, LANE_HEAVY) || queue_holds(service->queue, LANE_PARKED);
    pool_retire(service->pool, browses_wait, now);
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
        recall_learn(service->recall, &topic->query, job->reply, job->asked_at, time(NULL), now);
    else
        recall_unlearn(service->recall, &topic->query);

    figures_t *figures = &service->books.figures;
    bool first = true;
    TAILQ_FOREACH_SAFE(request, &topic->requests, in_topic) {
        if (request->not_before > job->asked_at)
            continue;
        topics_leave(service->topics, request);
        /* One that waited for its client's `c:X` can be answered now, or else asks for itself. */
        bool can_ask = status != STATUS_NOT_FOUND && !bytes_hold(request->query.path, '\n');
        if (request->query.kind != topic->query.kind && (status == STATUS_OK || can_ask)) {
            request->detoured = true;
            service_place(service, request, true, now);
            continue;
        }
        figures->memory_misses++;
        figures->requests_merged += !first;
        first = false;
        if (status == STATUS_OK)
            caller_answer(request, job->reply, job->asked_at, now);
        else
            caller_fail(request, status, text, now);
    }
    topics_end_job(service->topics, job);
}

/* Looks again at all that wait to browse: the index may answer them, or may not be coming. */
static void end_indexing(service_t *service, job_t *job, bool whole, nanos_t now)
{
    index_outcome_t outcome = indexer_end_job(service->indexer, job, whole, time(NULL), now);
    job->for_index = false;
    if (!outcome.backup)
        return;
    if (outcome.status == STATUS_BAD_QUERY)
        problem_set(&outcome.problem, NEWLINE_REFUSAL ", and %s", outcome.problem.text);
    caller_t *caller;
    TAILQ_FOREACH(caller, &service->callers, in_service) {
        TAILQ_FOREACH_SAFE(request, &caller->requests, in_caller) {
            if (request->state != REQUEST_QUEUED || request->query.kind != QUERY_DIRECTORY ||
                backup_hash(&request->query) != outcome.backup)
                continue;
            if (outcome.status == STATUS_OK) {
                topics_leave(service->topics, request);
                service_place(service, request, true, now);
            } else if (request->lane == LANE_PARKED) {
                service_fail(service, request, outcome.status, outcome.problem.text, now);
            }
        }
    }
}

void dispatch_drop_job(service_t *service, seat_t *seat, nanos_t now)
{
    if (seat->job && seat->job->for_index)
        end_indexing(service, seat->job, false, now);
    if (seat->job)
        topics_end_job(service->topics, seat->job);
    job_destroy(&seat->job);
    seat->idle_since = now;
}

size_t dispatch_bytes_held(const service_t *service)
{
    size_t size = service->books.figures.held_bytes;
    SEATS_FOREACH(seat, pool_seats(service->pool))
        size += seat->job && seat->job->reply ? seat->job->reply->size : 0;
    return size;
}

static void on_body(service_t *service, seat_t *seat, bytes_t part, nanos_t now)
{
    job_t *job = seat->job;
    if (!job->reply)
        return;
    const settings_t *settings = service->settings;
    size_t size = job->reply->size + part.size;
    status_t status = STATUS_TOO_LARGE;
    problem_t problem;
    size_t most = settings_largest_reply(settings);
    if (size > most) {
        problem_set(&problem, "the reply is over the worker's %s of %zu bytes",
                    most == (size_t)settings->worker.max_reply ? "max_reply" : "max_held", most);
    } else if (size > CHUNK_SIZE &&
               dispatch_bytes_held(service) + part.size > (size_t)settings->worker.max_held) {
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
    if (job->topic && job->topic->query.kind == QUERY_DIRECTORY)
        browse_guard_doubt(&seat->browsed, &job->topic->query);
    deliver(service, job, status, problem.text, now);
}

/* Whether the reply holds for every child, and not just for one that is behind. */
static bool is_current(service_t *service, seat_t *seat, status_t status, const char *text,
                       nanos_t now)
{
    job_t *job = seat->job;
    if (status == STATUS_OK && job->lane == LANE_LISTING)
        return roster_accept(service->roster, seat, job->reply, now);
    if (status == STATUS_OK && job->topic && job->topic->query.kind == QUERY_DIRECTORY &&
        !browse_guard_trusts(&seat->browsed, &job->topic->query, blob_bytes(job->reply))) {
        seat->retiring = true;
        return false;
    }
    if (status == STATUS_NOT_FOUND && job->topic &&
        bytes_start_with(bytes_of(text), JOB_NO_SUCH_CLIENT))
        return roster_confirm_absence(service->roster, seat, job->topic->query.client, now);
    return true;
}

static void on_ended(service_t *service, seat_t *seat, nanos_t now)
{
    job_t *job = seat->job;
    if (job->for_index) {
        end_indexing(service, job, true, now);
    } else if (job->reply) {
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
    dispatch_drop_job(service, seat, now);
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
                service_fail(service, request, STATUS_BURP_ERROR, problem.text, now);
    }
    dispatch_drop_job(service, seat, now);
}

void dispatch_on_child(void *arg, seat_t *seat, child_event_t event, bytes_t part, nanos_t now)
{
    service_t *service = arg;
    if (event == CHILD_BEGAN) {
        seat->job->begun = true;
        return;
    }
    if (event == CHILD_BODY) {
        if (seat->job->for_index)
            indexer_feed(service->indexer, seat->job, part);
        else
            on_body(service, seat, part, now);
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

void dispatch_check_job(service_t *service, seat_t *seat, nanos_t now)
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
        dispatch_drop_job(service, seat, now);
        pool_dismiss(service->pool, seat, reason, now);
    } else if (job->topic && !job->hedged &&
               (job_is_ignored(job, now) || (overdue && job->topic->job_count == 1))) {
        topics_uncover(service->topics, job);
    }
}
