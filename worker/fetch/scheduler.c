#include "worker/fetch/scheduler.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "worker/burp/browse_guard.h"
#include "worker/burp/reply_reader.h"

#define NUDGE_PERIOD MILLISECONDS(500) /* well within the second after which burp rescans */

/* What the scheduler knows of the child in one slot of the pool. */
typedef struct {
    attempt_t *attempt;     /* NULL unless the child is busy */
    reply_reader_t *reader; /* NULL if the reply goes to a sink, or is thrown away */
    nanos_t overdue_at;
    browse_guard_t browsed;
} slot_t;

struct scheduler {
    context_t *context;
    pool_t *pool;
    fetcher_t *fetcher;
    client_list_t *client_list;
    bool upkeeps_turn; /* the primary child alternates between upkeep and other queries */
    flow_t nudges;
    slot_t slots[POOL_MAX];
};

static slot_t *slot_of(scheduler_t *scheduler, const child_t *child)
{
    return &scheduler->slots[child_id(child).slot];
}

static void end_attempt(slot_t *slot)
{
    reply_reader_destroy(&slot->reader);
    attempt_end(&slot->attempt);
}

static bool assign(scheduler_t *scheduler, child_t *child, lanes_t lanes, nanos_t now)
{
    attempt_t *attempt = attempt_start(scheduler->fetcher, lanes, now);
    if (!attempt)
        return false;
    context_t *context = scheduler->context;
    nanos_t timeout = query_browses(attempt->query) ? context->settings->burp.browse_timeout
                                                    : context->settings->burp.timeout;
    slot_t *slot = slot_of(scheduler, child);
    slot->attempt = attempt;
    slot->overdue_at = now + timeout;
    if (attempt->sink)
        attempt->sink->begin(attempt->sink_arg);
    else
        slot->reader = reply_reader_new(context);
    child_acquire(child, attempt->query, attempt->lane == LANE_HEAVY, timeout, now);
    context->metrics.upkeep_queries += attempt->purpose == FOR_UPKEEP;
    context->metrics.burp_queries += attempt->purpose != FOR_UPKEEP;
    return true;
}

static void assign_primary(scheduler_t *scheduler, child_t *primary, nanos_t now)
{
    lanes_t lanes = LANE(PLAIN);
    if (client_list_is_current(scheduler->client_list, now))
        lanes |= LANE(LISTING);
    if (pool_is_alone(scheduler->pool, primary))
        lanes |= LANE(HEAVY);
    if (scheduler->upkeeps_turn && assign(scheduler, primary, LANE(UPKEEP), now))
        scheduler->upkeeps_turn = false;
    else if (assign(scheduler, primary, lanes, now))
        scheduler->upkeeps_turn = true;
    else
        assign(scheduler, primary, LANE(UPKEEP), now);
}

static bool is_available(const scheduler_t *scheduler, const child_t *child)
{
    return child_is_free(child) && !client_list_is_resting(scheduler->client_list, child);
}

/* Any query keeps a child from rescanning. This one is cheap, since no client is named ".". */
static void nudge(scheduler_t *scheduler, child_t *child, nanos_t now)
{
    static const fetch_handlers_t unheard = {0};
    fetch_spec_t spec = {
        .query = {QUERY_CLIENT, bytes_of(".")},
        .flow = &scheduler->nudges,
        .lane = LANE_NUDGE,
        .purpose = FOR_UPKEEP,
        .handlers = &unheard,
    };
    waiter_t *waiter;
    fetch(scheduler->fetcher, &spec, &waiter, now);
    assign(scheduler, child, LANE(NUDGE), now);
    fetch_cancel(&waiter);
}

void scheduler_dispatch(scheduler_t *scheduler, nanos_t now)
{
    const queue_t *queue = fetcher_queue(scheduler->fetcher);
    if (pool_is_down(scheduler->pool, now))
        fetcher_fail_queued(scheduler->fetcher, STATUS_UNAVAILABLE, pool_problem(scheduler->pool),
                            now);
    pool_retire(scheduler->pool, queue_peek(queue, LANE(HEAVY)) != NULL, now);
    if (queue_peek(queue, LANE(LISTING)))
        client_list_want(scheduler->client_list, now);
    client_list_update(scheduler->client_list, now);

    /* Always in the same order, so that under a light load the last ones stay idle. */
    child_t *primary = client_list_primary(scheduler->client_list);
    CHILDREN_FOREACH(child, scheduler->pool)
        if (child != primary && is_available(scheduler, child))
            assign(scheduler, child, LANE(PLAIN) | LANE(HEAVY), now);
    if (primary && is_available(scheduler, primary))
        assign_primary(scheduler, primary, now);

    bool rescans_are_costly = client_list_pace(scheduler->client_list)->is_large;
    CHILDREN_FOREACH(child, scheduler->pool)
        if (rescans_are_costly && is_available(scheduler, child) &&
            now >= child_since(child) + NUDGE_PERIOD)
            nudge(scheduler, child, now);
}

static void on_body(slot_t *slot, bytes_t part, nanos_t now)
{
    attempt_t *attempt = slot->attempt;
    if (attempt->sink)
        attempt->sink->feed(attempt->sink_arg, part);
    if (!slot->reader)
        return;
    problem_t problem;
    status_t status = reply_reader_feed(slot->reader, part, &problem);
    if (status == STATUS_OK)
        return;
    reply_reader_destroy(&slot->reader);
    attempt->unread = true;
    if (attempt->query->kind == QUERY_DIRECTORY)
        browse_guard_doubt(&slot->browsed, attempt->query);
    attempt_deliver(attempt, (fetch_result_t){status, problem.text}, now);
}

/* Whether the result holds for every child, and not just for one whose view is out of date. */
static bool is_current(scheduler_t *scheduler, child_t *child, const fetch_result_t *result,
                       nanos_t now)
{
    slot_t *slot = slot_of(scheduler, child);
    const query_t *query = slot->attempt->query;
    if (result->status == STATUS_OK && query->kind == QUERY_CLIENTS)
        return client_list_accept(scheduler->client_list, child, result->reply, now);
    if (result->status == STATUS_OK && query->kind == QUERY_DIRECTORY &&
        !browse_guard_trusts(&slot->browsed, query, blob_bytes(result->reply))) {
        child_retire(child);
        return false;
    }
    bool is_for_any_child = slot->attempt->lane != LANE_UPKEEP && slot->attempt->lane != LANE_NUDGE;
    if (result->status == STATUS_NOT_FOUND && is_for_any_child &&
        bytes_start_with(bytes_of(result->text), NO_SUCH_CLIENT))
        return client_list_confirm_absence(scheduler->client_list, child, query->client, now);
    return true;
}

/* Returns whether the reply was valid JSON. */
static bool finish_reader(scheduler_t *scheduler, child_t *child, nanos_t now)
{
    slot_t *slot = slot_of(scheduler, child);
    const query_t *query = slot->attempt->query;
    problem_t problem;
    fetch_result_t result = {reply_reader_finish(slot->reader, &problem), ""};
    if (result.status == STATUS_OK)
        result.reply = reply_reader_reply(slot->reader);
    else
        result.text = problem.text;
    bool valid = !reply_reader_is_invalid(slot->reader);
    if (!valid) {
        char buffer[QUERY_TEXT_SIZE];
        bytes_t text = query_format(query, buffer);
        log_warning("burp's reply to %.*s is not valid JSON", BYTES_ARGS(text));
        attempt_blame(slot->attempt, now);
    }
    if (result.status == STATUS_OK && query->kind == QUERY_CLIENT &&
        slot->attempt->purpose != FOR_UPKEEP)
        client_list_notice_client(scheduler->client_list, child, query->client,
                                  blob_bytes(result.reply));
    if (is_current(scheduler, child, &result, now))
        attempt_deliver(slot->attempt, result, now);
    return valid;
}

static bool finish_sink(attempt_t *attempt, nanos_t now)
{
    bool valid = attempt->sink->finish(attempt->sink_arg);
    attempt_deliver(attempt,
                    valid ? (fetch_result_t){STATUS_OK, ""}
                          : (fetch_result_t){STATUS_BURP_ERROR, INVALID_REPLY},
                    now);
    return valid;
}

static void on_ended(scheduler_t *scheduler, child_t *child, nanos_t now)
{
    slot_t *slot = slot_of(scheduler, child);
    bool valid = true;
    if (slot->reader)
        valid = finish_reader(scheduler, child, now);
    else if (slot->attempt->sink)
        valid = finish_sink(slot->attempt, now);
    end_attempt(slot);
    if (valid)
        child_release(child, now);
    else
        pool_stop(scheduler->pool, child, NULL, now); /* burp is about to exit */
}

static void on_lost(scheduler_t *scheduler, slot_t *slot, nanos_t now)
{
    if (slot->attempt && slot->attempt->begun) {
        attempt_blame(slot->attempt, now);
        attempt_lose(slot->attempt, pool_problem(scheduler->pool), now);
    }
    end_attempt(slot);
}

static void on_child(void *arg, child_t *child, monitor_event_t event, bytes_t part, nanos_t now)
{
    scheduler_t *scheduler = arg;
    slot_t *slot = slot_of(scheduler, child);
    switch (event) {
    case MONITOR_GREETED:
        break;
    case MONITOR_READY:
        *slot = (slot_t){0};
        client_list_add_child(scheduler->client_list, child);
        break;
    case MONITOR_BEGAN:
        slot->attempt->begun = true;
        break;
    case MONITOR_BODY:
        on_body(slot, part, now);
        break;
    case MONITOR_ENDED:
        on_ended(scheduler, child, now);
        break;
    case MONITOR_FAILED:
        on_lost(scheduler, slot, now);
        break;
    }
}

static void give_up(scheduler_t *scheduler, child_t *child, nanos_t now)
{
    slot_t *slot = slot_of(scheduler, child);
    const char *reason = "burp has stopped answering: a monitor was silent for all of timeout";
    if (slot->attempt->begun) {
        reason = NULL;
        log_warning("gave up on a burp monitor that overran its time limit");
        attempt_time_out(slot->attempt, now);
    }
    end_attempt(slot);
    pool_stop(scheduler->pool, child, reason, now);
}

void scheduler_tick(scheduler_t *scheduler, nanos_t now)
{
    CHILDREN_FOREACH(child, scheduler->pool) {
        const slot_t *slot = slot_of(scheduler, child);
        attempt_t *attempt = slot->attempt;
        if (!attempt)
            continue;
        /* A request's own deadline may be later than the time limit, and then it decides. */
        bool overdue = child_is_overdue(child, now);
        if (overdue && !(attempt->begun && attempt_is_awaited(attempt, slot->overdue_at)))
            give_up(scheduler, child, now);
        else if (!attempt->closed &&
                 (child_is_stuck(child, now) || (overdue && attempt_is_alone(attempt))))
            attempt_hedge(attempt);
    }
}

scheduler_t *scheduler_new(context_t *context, pool_t *pool, fetcher_t *fetcher,
                           client_list_t *client_list)
{
    scheduler_t *scheduler = NEW(scheduler_t);
    *scheduler = (scheduler_t){context, pool, fetcher, client_list};
    pool_set_handler(pool, on_child, scheduler);
    return scheduler;
}

void scheduler_destroy(scheduler_t **scheduler)
{
    for (size_t i = 0; *scheduler && i < POOL_MAX; i++)
        end_attempt(&(*scheduler)->slots[i]);
    free(*scheduler);
    *scheduler = NULL;
}
