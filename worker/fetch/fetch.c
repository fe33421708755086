#include "worker/fetch/fetch.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "worker/fetch/quarantine.h"

enum { CHILDREN_LOST_MAX = 3 }; /* after so many, it must be the query that kills them */

typedef TAILQ_HEAD(, waiter) waiter_list_t;

typedef struct fetch {
    fetcher_t *fetcher;
    bytes_t text; /* stored behind the struct */
    query_t query;
    bool shared; /* it is in the fetcher's table */
    waiter_list_t waiters;
    attempt_t *newest; /* or NULL */
    size_t attempt_count;
} fetch_t;

struct waiter {
    queue_item_t item; /* first, so that an item of the queue is a waiter */
    fetch_t *fetch;
    attempt_t *attempt; /* the one that it has joined; NULL while it is queued */
    waiter_t **handle;
    const fetch_handlers_t *handlers;
    void *arg;
    lane_t wanted_lane;
    purpose_t purpose;
    nanos_t since;
    nanos_t not_before;
    int children_lost;
    uint64_t reconsidered_in; /* a round */
    bool chosen;              /* see finish_chosen */
    TAILQ_ENTRY(waiter) in_fetch;
    TAILQ_ENTRY(waiter) in_fetcher;
};

struct fetcher {
    zhashx_t *by_text;
    waiter_list_t waiters;
    queue_t *queue;
    quarantine_t quarantine;
    uint64_t round; /* counts the calls of attempt_start */
    fetch_observer_fn *observer;
    void *observer_arg;
};

fetcher_t *fetcher_new(void)
{
    fetcher_t *fetcher = NEW(fetcher_t);
    fetcher->by_text = table_by_bytes();
    fetcher->queue = queue_new();
    TAILQ_INIT(&fetcher->waiters);
    return fetcher;
}

void fetcher_destroy(fetcher_t **fetcher)
{
    if (!*fetcher)
        return;
    zhashx_destroy(&(*fetcher)->by_text);
    queue_destroy(&(*fetcher)->queue);
    free(*fetcher);
    *fetcher = NULL;
}

void fetcher_set_observer(fetcher_t *fetcher, fetch_observer_fn *observer, void *arg)
{
    fetcher->observer = observer;
    fetcher->observer_arg = arg;
}

const queue_t *fetcher_queue(const fetcher_t *fetcher)
{
    return fetcher->queue;
}

static fetch_t *find_or_add(fetcher_t *fetcher, const query_t *query, bool shared)
{
    char buffer[QUERY_TEXT_SIZE];
    bytes_t text = query_format(query, buffer);
    fetch_t *fetch = shared ? zhashx_lookup(fetcher->by_text, &text) : NULL;
    if (fetch)
        return fetch;
    fetch = must(malloc(sizeof *fetch + text.size));
    *fetch = (fetch_t){fetcher, {memcpy(fetch + 1, text.data, text.size), text.size}};
    fetch->query = query_within(query, fetch->text);
    fetch->shared = shared;
    TAILQ_INIT(&fetch->waiters);
    if (shared)
        zhashx_insert(fetcher->by_text, &fetch->text, fetch);
    return fetch;
}

static void drop_if_unused(fetch_t *fetch)
{
    if (!TAILQ_EMPTY(&fetch->waiters) || fetch->attempt_count)
        return;
    if (fetch->shared)
        zhashx_delete(fetch->fetcher->by_text, &fetch->text);
    free(fetch);
}

static lane_t lane_for(const waiter_t *waiter)
{
    const fetch_t *fetch = waiter->fetch;
    if (waiter->wanted_lane != LANE_PLAIN)
        return waiter->wanted_lane;
    if (fetch->query.kind == QUERY_CLIENTS)
        return LANE_LISTING;
    return query_browses(&fetch->query) || quarantine_has(&fetch->fetcher->quarantine, fetch->text)
               ? LANE_HEAVY
               : LANE_PLAIN;
}

static void enqueue(waiter_t *waiter, bool ahead)
{
    waiter->attempt = NULL;
    waiter->item.lane = lane_for(waiter);
    queue_push(waiter->fetch->fetcher->queue, &waiter->item, ahead);
}

/* After the quarantine has changed. */
static void update_lanes(fetcher_t *fetcher)
{
    waiter_t *waiter;
    TAILQ_FOREACH(waiter, &fetcher->waiters, in_fetcher) {
        if (!waiter->attempt && waiter->item.lane != lane_for(waiter)) {
            queue_remove(fetcher->queue, &waiter->item);
            enqueue(waiter, true);
        }
    }
}

static bool is_recent_enough(const attempt_t *attempt, const waiter_t *waiter)
{
    return attempt->asked_at >= waiter->not_before;
}

void fetch(fetcher_t *fetcher, const fetch_spec_t *spec, waiter_t **handle, nanos_t now)
{
    bool shared = !spec->handlers->sink && spec->purpose != FOR_UPKEEP;
    waiter_t *waiter = *handle = NEW(waiter_t);
    *waiter = (waiter_t){
        .item = {spec->flow, spec->priority, .is_callers = spec->purpose == FOR_CALLER},
        .fetch = find_or_add(fetcher, &spec->query, shared),
        .handle = handle,
        .handlers = spec->handlers,
        .arg = spec->arg,
        .wanted_lane = spec->lane,
        .purpose = spec->purpose,
        .since = now,
        .not_before = spec->not_before,
    };
    TAILQ_INSERT_TAIL(&waiter->fetch->waiters, waiter, in_fetch);
    TAILQ_INSERT_TAIL(&fetcher->waiters, waiter, in_fetcher);
    attempt_t *newest = waiter->fetch->newest;
    if (newest && !newest->closed && is_recent_enough(newest, waiter))
        waiter->attempt = newest;
    else
        enqueue(waiter, spec->ahead);
}

void fetch_cancel(waiter_t **handle)
{
    waiter_t *waiter = *handle;
    if (!waiter)
        return;
    fetch_t *fetch = waiter->fetch;
    if (!waiter->attempt) {
        queue_remove(fetch->fetcher->queue, &waiter->item);
    } else if (waiter->attempt->sink) {
        waiter->attempt->sink = NULL;
        waiter->attempt->unread = true;
    }
    TAILQ_REMOVE(&fetch->waiters, waiter, in_fetch);
    TAILQ_REMOVE(&fetch->fetcher->waiters, waiter, in_fetcher);
    drop_if_unused(fetch);
    free(waiter);
    *handle = NULL;
}

bool fetch_is_under_way(const waiter_t *waiter)
{
    return waiter->fetch->attempt_count > 0;
}

static void finish(waiter_t *waiter, const fetch_result_t *result, nanos_t now)
{
    const fetch_handlers_t *handlers = waiter->handlers;
    void *arg = waiter->arg;
    fetch_cancel(waiter->handle);
    handlers->done(arg, result, now);
}

/* Handlers may add and remove waiters, so the chosen ones are first gathered at the front. */
static void finish_chosen(attempt_t *attempt, fetch_result_t result, nanos_t now)
{
    waiter_list_t *waiters = &attempt->fetch->waiters, others = TAILQ_HEAD_INITIALIZER(others);
    TAILQ_FOREACH_SAFE(waiter, waiters, in_fetch) {
        if (!waiter->chosen) {
            TAILQ_REMOVE(waiters, waiter, in_fetch);
            TAILQ_INSERT_TAIL(&others, waiter, in_fetch);
        }
    }
    TAILQ_CONCAT(waiters, &others, in_fetch);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it can't see that finish unlinks the waiter */
    for (waiter_t *waiter; (waiter = TAILQ_FIRST(waiters)) && waiter->chosen;) {
        finish(waiter, &result, now);
        result.coalesced = true;
    }
}

void fetcher_reconsider(fetcher_t *fetcher, lane_t lane, nanos_t now)
{
    TAILQ_FOREACH_SAFE(waiter, &fetcher->waiters, in_fetcher)
        if (!waiter->attempt && waiter->item.lane == lane && waiter->handlers->reconsider)
            waiter->handlers->reconsider(waiter->arg, now);
}

void fetcher_tick(fetcher_t *fetcher, nanos_t now)
{
    if (quarantine_expire(&fetcher->quarantine, now))
        update_lanes(fetcher);
}

void fetcher_fail_queued(fetcher_t *fetcher, status_t status, const char *text, nanos_t now)
{
    for (queue_item_t *item; (item = queue_peek(fetcher->queue, ALL_LANES));)
        finish((waiter_t *)item, &(fetch_result_t){status, text}, now);
}

/* Much can change while a waiter is queued, so it is asked again first. Its handler may cancel it,
 * or queue something that goes before it. */
static waiter_t *next_waiter(fetcher_t *fetcher, lanes_t lanes, nanos_t now)
{
    fetcher->round++;
    waiter_t *waiter;
    while ((waiter = (waiter_t *)queue_peek(fetcher->queue, lanes)) &&
           waiter->handlers->reconsider && waiter->reconsidered_in != fetcher->round) {
        waiter->reconsidered_in = fetcher->round;
        waiter->handlers->reconsider(waiter->arg, now);
    }
    return waiter;
}

attempt_t *attempt_start(fetcher_t *fetcher, lanes_t lanes, nanos_t now)
{
    waiter_t *waiter = next_waiter(fetcher, lanes, now);
    if (!waiter)
        return NULL;
    queue_take_turn(fetcher->queue, lanes);
    fetch_t *fetch = waiter->fetch;
    attempt_t *attempt = fetch->newest = NEW(attempt_t);
    *attempt =
        (attempt_t){fetch,       &fetch->query,  waiter->item.lane, now, waiter->handlers->sink,
                    waiter->arg, waiter->purpose};
    fetch->attempt_count++;
    TAILQ_FOREACH(waiter, &fetch->waiters, in_fetch) {
        if (!waiter->attempt) {
            queue_remove(fetcher->queue, &waiter->item);
            waiter->attempt = attempt;
        }
    }
    return attempt;
}

void attempt_deliver(attempt_t *attempt, fetch_result_t result, nanos_t now)
{
    fetch_t *fetch = attempt->fetch;
    fetcher_t *fetcher = fetch->fetcher;
    attempt->closed = true;
    result.asked_at = attempt->asked_at;
    if (result.status == STATUS_OK && quarantine_clear(&fetcher->quarantine, fetch->text))
        update_lanes(fetcher);
    if (fetch->shared && fetcher->observer)
        fetcher->observer(fetcher->observer_arg, &fetch->query, &result, now);
    waiter_t *waiter;
    TAILQ_FOREACH(waiter, &fetch->waiters, in_fetch)
        waiter->chosen = is_recent_enough(attempt, waiter);
    finish_chosen(attempt, result, now);
}

static void requeue(attempt_t *attempt)
{
    attempt->closed = true;
    waiter_t *waiter;
    TAILQ_FOREACH(waiter, &attempt->fetch->waiters, in_fetch)
        if (waiter->attempt == attempt)
            enqueue(waiter, true);
}

void attempt_hedge(attempt_t *attempt)
{
    if (!attempt->sink) /* a sink can take only one reply at a time */
        requeue(attempt);
}

bool attempt_is_alone(const attempt_t *attempt)
{
    return attempt->fetch->attempt_count == 1;
}

bool attempt_is_awaited(const attempt_t *attempt, nanos_t moment)
{
    const waiter_t *waiter;
    TAILQ_FOREACH(waiter, &attempt->fetch->waiters, in_fetch)
        if (waiter->item.is_callers && is_recent_enough(attempt, waiter) && waiter->since < moment)
            return !attempt->unread;
    return false;
}

void attempt_blame(attempt_t *attempt, nanos_t now)
{
    if (attempt->query->kind != QUERY_LOG)
        return;
    quarantine_add(&attempt->fetch->fetcher->quarantine, attempt->fetch->text, now);
    update_lanes(attempt->fetch->fetcher);
}

void attempt_lose(attempt_t *attempt, const char *reason, nanos_t now)
{
    attempt->closed = true;
    waiter_t *waiter;
    TAILQ_FOREACH(waiter, &attempt->fetch->waiters, in_fetch)
        waiter->chosen = waiter->attempt == attempt && ++waiter->children_lost == CHILDREN_LOST_MAX;
    problem_t problem;
    problem_set(&problem, "%d children were lost while answering. The last time, %s",
                CHILDREN_LOST_MAX, reason);
    finish_chosen(attempt, (fetch_result_t){STATUS_BURP_ERROR, problem.text}, now);
}

void attempt_time_out(attempt_t *attempt, nanos_t now)
{
    attempt->closed = true;
    waiter_t *waiter;
    TAILQ_FOREACH(waiter, &attempt->fetch->waiters, in_fetch)
        waiter->chosen = !waiter->item.is_callers && is_recent_enough(attempt, waiter);
    finish_chosen(attempt, (fetch_result_t){STATUS_TIMEOUT, "burp did not answer in time"}, now);
}

void attempt_end(attempt_t **attempt)
{
    if (!*attempt)
        return;
    fetch_t *fetch = (*attempt)->fetch;
    requeue(*attempt);
    if (fetch->newest == *attempt)
        fetch->newest = NULL;
    fetch->attempt_count--;
    drop_if_unused(fetch);
    free(*attempt);
    *attempt = NULL;
}
