/* The half of the service that gives children their attempts, and deals with what comes of them. */
#include <inttypes.h>

#include "base/runtime/log.h"
#include "worker/service_parts.h"

enum { CHILDREN_LOST_MAX = 3 }; /* then it is the query that kills them */

static void note_quarantine(service_t *service, const query_t *query)
{
    if (query->kind == QUERY_LOG)
        service->quarantined[service->quarantine_count++ % QUARANTINED_MAX] = backup_hash(query);
}

static void ask(seat_t *seat, attempt_t *attempt, const query_t *query)
{
    char buffer[QUERY_TEXT_SIZE];
    seat->attempt = attempt;
    child_ask(seat->child, query_format(query, buffer));
}

static bool start_reread(service_t *service, seat_t *seat, nanos_t now)
{
    query_t query;
    if (!client_list_next_reread(service->client_list, &query, now))
        return false;
    ask(seat,
        attempt_new(NULL, service_lane(service, &query), service->settings->burp.timeout, now),
        &query);
    service->books.metrics.upkeep_queries++;
    return true;
}

/* It goes ahead of the browses that wait, which it may well answer. On an only child, it lets the
 * small queries go first. */
static bool start_indexing(service_t *service, seat_t *seat, unsigned lanes, nanos_t now)
{
    bool needed =
        seat == client_list_primary(service->client_list) &&
        (queue_holds(service->queue, LANE_PLAIN) || queue_holds(service->queue, LANE_LISTING));
    if (needed || !(lanes & 1U << LANE_HEAVY))
        return false;
    query_t query;
    attempt_t *attempt = indexer_start_attempt(service->indexer, &query, now);
    if (attempt) {
        ask(seat, attempt, &query);
        service->books.metrics.burp_queries++;
    }
    return attempt != NULL;
}

static bool start_request(service_t *service, seat_t *seat, unsigned lanes, nanos_t now)
{
    for (request_t *request; !start_indexing(service, seat, lanes, now);) {
        if (!(request = queue_pop(service->queue, lanes)))
            return false;
        /* Much can have changed while it waited. */
        fetches_leave(service->fetches, request);
        if (!service_place(service, request, true, now) || !(lanes & 1U << request->lane))
            continue;
        if (start_indexing(service, seat, lanes, now))
            break;

        const query_t *query = &request->fetch->query;
        const settings_t *settings = service->settings;
        nanos_t limit =
            query_browses(query) ? settings->burp.browse_timeout : settings->burp.timeout;
        ask(seat, fetches_start_attempt(service->fetches, request, limit, now), query);
        service->books.metrics.burp_queries++;
        break;
    }
    return true;
}

static void assign_primary(service_t *service, seat_t *primary, nanos_t now)
{
    unsigned lanes = 1U << LANE_PLAIN;
    if (client_list_may_list(service->client_list, now))
        lanes |= 1U << LANE_LISTING;
    if (pool_is_alone(service->pool, primary))
        lanes |= 1U << LANE_HEAVY;
    bool reread_first = service->rereads_turn;
    if (reread_first && start_reread(service, primary, now))
        service->rereads_turn = false;
    else if (start_request(service, primary, lanes, now))
        service->rereads_turn = true;
    else if (!reread_first)
        start_reread(service, primary, now);
}

void service_dispatch(service_t *service, nanos_t now)
{
    bool browses_wait =
        queue_holds(service->queue, LANE_HEAVY) || queue_holds(service->queue, LANE_PARKED);
    pool_retire(service->pool, browses_wait, now);
    if (queue_holds(service->queue, LANE_LISTING))
        client_list_want(service->client_list, now);
    client_list_tick(service->client_list, now);
    seat_t *primary = client_list_primary(service->client_list);
    /* Always in the same order, so that under a light load the last ones rest by themselves. */
    SEATS_FOREACH(seat, pool_seats(service->pool))
        if (seat != primary && seat_is_free(seat))
            start_request(service, seat, 1U << LANE_PLAIN | 1U << LANE_HEAVY, now);
    if (primary && seat_is_free(primary))
        assign_primary(service, primary, now);
}

/* Ends the requests that the attempt is young enough for. Any others go on waiting. */
static void deliver(service_t *service, attempt_t *attempt, status_t status, const char *text,
                    nanos_t now)
{
    fetch_t *fetch = attempt->fetch;
    if (!fetch)
        return;
    if (status == STATUS_OK)
        cache_learn(service->cache, &fetch->query, attempt->reply, attempt->asked_at, time(NULL),
                    now);
    else
        cache_unlearn(service->cache, &fetch->query);

    metrics_t *metrics = &service->books.metrics;
    bool first = true;
    TAILQ_FOREACH_SAFE(request, &fetch->requests, in_fetch) {
        if (request->not_before > attempt->asked_at)
            continue;
        fetches_leave(service->fetches, request);
        /* One that waited for its client's `c:X` can be answered now, or else asks for itself. */
        bool can_ask = status != STATUS_NOT_FOUND && !bytes_hold(request->query.path, '\n');
        if (request->query.kind != fetch->query.kind && (status == STATUS_OK || can_ask)) {
            request->detoured = true;
            service_place(service, request, true, now);
            continue;
        }
        metrics->memory_misses++;
        metrics->requests_merged += !first;
        first = false;
        if (status == STATUS_OK)
            caller_answer(request, attempt->reply, attempt->asked_at, now);
        else
            caller_fail(request, status, text, now);
    }
    fetches_end_attempt(service->fetches, attempt);
}

/* Looks again at all that wait to browse: the index may answer them, or may not be coming. */
static void end_indexing(service_t *service, attempt_t *attempt, bool whole, nanos_t now)
{
    index_outcome_t outcome =
        indexer_end_attempt(service->indexer, attempt, whole, time(NULL), now);
    attempt->for_index = false;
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
                fetches_leave(service->fetches, request);
                service_place(service, request, true, now);
            } else if (request->lane == LANE_PARKED) {
                service_fail(service, request, outcome.status, outcome.problem.text, now);
            }
        }
    }
}

void dispatch_drop_attempt(service_t *service, seat_t *seat, nanos_t now)
{
    if (seat->attempt && seat->attempt->for_index)
        end_indexing(service, seat->attempt, false, now);
    if (seat->attempt)
        fetches_end_attempt(service->fetches, seat->attempt);
    attempt_destroy(&seat->attempt);
    seat->idle_since = now;
}

size_t dispatch_bytes_held(const service_t *service)
{
    size_t size = service->books.metrics.held_bytes;
    SEATS_FOREACH(seat, pool_seats(service->pool))
        size += seat->attempt && seat->attempt->reply ? seat->attempt->reply->size : 0;
    return size;
}

static void on_body(service_t *service, seat_t *seat, bytes_t part, nanos_t now)
{
    attempt_t *attempt = seat->attempt;
    if (!attempt->reply)
        return;
    const settings_t *settings = service->settings;
    size_t size = attempt->reply->size + part.size;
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
    } else if (!attempt_feed(attempt, part)) {
        problem_set(&problem,
                    "the worker has no memory for over %zu bytes of reply. Lower max_reply, or "
                    "give it more",
                    size);
    } else {
        return;
    }
    attempt_discard(attempt);
    if (attempt->fetch && attempt->fetch->query.kind == QUERY_DIRECTORY)
        browse_guard_doubt(&seat->browsed, &attempt->fetch->query);
    deliver(service, attempt, status, problem.text, now);
}

/* Whether the reply holds for every child, and not just for one that is behind. */
static bool is_current(service_t *service, seat_t *seat, status_t status, const char *text,
                       nanos_t now)
{
    attempt_t *attempt = seat->attempt;
    if (status == STATUS_OK && attempt->lane == LANE_LISTING)
        return client_list_accept(service->client_list, seat, attempt->reply, now);
    if (status == STATUS_OK && attempt->fetch && attempt->fetch->query.kind == QUERY_DIRECTORY &&
        !browse_guard_trusts(&seat->browsed, &attempt->fetch->query, blob_bytes(attempt->reply))) {
        seat->retiring = true;
        return false;
    }
    if (status == STATUS_NOT_FOUND && attempt->fetch &&
        bytes_start_with(bytes_of(text), ATTEMPT_NO_SUCH_CLIENT))
        return client_list_confirm_absence(service->client_list, seat, attempt->fetch->query.client,
                                           now);
    return true;
}

static void on_ended(service_t *service, seat_t *seat, nanos_t now)
{
    attempt_t *attempt = seat->attempt;
    if (attempt->for_index) {
        end_indexing(service, attempt, true, now);
    } else if (attempt->reply) {
        problem_t problem = {""};
        status_t status = attempt_conclude(attempt, &problem);
        if (attempt->invalid && attempt->fetch) {
            log_warning("burp's reply to %.*s is not valid JSON", BYTES_ARGS(attempt->fetch->text));
            note_quarantine(service, &attempt->fetch->query);
        }
        if (is_current(service, seat, status, problem.text, now))
            deliver(service, attempt, status, problem.text, now);
    }
    if (attempt->invalid)
        pool_dismiss(service->pool, seat, NULL, now);
    dispatch_drop_attempt(service, seat, now);
}

static void on_lost(service_t *service, seat_t *seat, nanos_t now)
{
    const attempt_t *attempt = seat->attempt;
    if (attempt && attempt->fetch && attempt->begun) {
        note_quarantine(service, &attempt->fetch->query);
        problem_t problem;
        problem_set(&problem, "%d children were lost while answering. The last time, %s",
                    CHILDREN_LOST_MAX, pool_problem(service->pool));
        TAILQ_FOREACH_SAFE(request, &attempt->fetch->requests, in_fetch)
            if (request->cover == attempt && ++request->children_lost == CHILDREN_LOST_MAX)
                service_fail(service, request, STATUS_BURP_ERROR, problem.text, now);
    }
    dispatch_drop_attempt(service, seat, now);
}

void dispatch_on_child(void *arg, seat_t *seat, child_event_t event, bytes_t part, nanos_t now)
{
    service_t *service = arg;
    if (event == CHILD_BEGAN) {
        seat->attempt->begun = true;
        return;
    }
    if (event == CHILD_BODY) {
        if (seat->attempt->for_index)
            indexer_feed(service->indexer, seat->attempt, part);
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
static bool is_awaited(const attempt_t *attempt)
{
    const request_t *request;
    if (attempt->fetch && attempt->begun)
        TAILQ_FOREACH(request, &attempt->fetch->requests, in_fetch)
            if (request->not_before <= attempt->asked_at &&
                request->arrived_at < attempt->overdue_at)
                return true;
    return false;
}

void dispatch_check_attempt(service_t *service, seat_t *seat, nanos_t now)
{
    attempt_t *attempt = seat->attempt;
    bool overdue = now >= attempt->overdue_at ||
                   (!attempt->begun && now >= attempt->asked_at + service->settings->burp.timeout);
    if (overdue && !is_awaited(attempt)) {
        const char *reason =
            attempt->begun ? NULL
                           : "burp has stopped answering: a monitor was silent for all of timeout";
        if (attempt->begun)
            log_warning("gave up on a burp monitor that overran its time limit");
        dispatch_drop_attempt(service, seat, now);
        pool_dismiss(service->pool, seat, reason, now);
    } else if (attempt->fetch && !attempt->hedged &&
               (attempt_is_ignored(attempt, now) ||
                (overdue && attempt->fetch->attempt_count == 1))) {
        fetches_uncover(service->fetches, attempt);
    }
}
