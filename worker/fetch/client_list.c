#include "worker/fetch/client_list.h"

#include <czmq.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "worker/burp/reply.h"
#include "worker/fetch/rows.h"
#include "worker/fetch/sweep.h"
#include "worker/fetch/turnover.h"

/* burp rescans its clients after 1 s without input. Its broadcast, every 5 s, resets that timer, so
 * a child must stay idle for a little over 2 s. */
#define REST MILLISECONDS(2200)
#define LONE_POLL SECONDS(4) /* leaves an only child time to rest */
#define UNWATCHED SECONDS(8)

/* One child's view of the clients. */
typedef struct {
    nanos_t scanned_at; /* it has read the set of clients at this time or later */
    nanos_t rested_at;  /* the same, unless the counters of running backups kept it from that */
    nanos_t proven_at;  /* when it started or last gave the list. It knows of all earlier changes */
    nanos_t doubted_until; /* it may be behind the list until its view is as recent as this */
    bool resting;
} view_t;

struct client_list {
    pool_t *pool;
    fetcher_t *fetcher;
    list_observer_t observer;
    pace_t pace;
    view_t views[POOL_MAX]; /* by slot */
    uint64_t primary;       /* a child's serial, or 0 */

    blob_t *text; /* the last list accepted */
    json_t *json;
    uint64_t source;    /* the child that gave it */
    view_t source_view; /* as it was then */
    bool is_news;       /* the observer has not seen it */
    bool running;       /* it shows a backup running */
    turnover_t turnover;
    nanos_t running_seen_at;
    nanos_t accepted_at;
    nanos_t wanted_at;
    nanos_t beat_at; /* when a poll was last due */
    bool owes_poll;

    uint64_t checked; /* a child that has been told which of its rows to reread */
    zlistx_t *urgent; /* the names of clients to reread before `c:` may be answered again */
    sweep_t sweep;
    flow_t flow;
    waiter_t *waiter;
    char *reread; /* the client that it asks about, or NULL */
    enum { UPKEEP_POLL, UPKEEP_URGENT, UPKEEP_SWEEP } upkeep; /* what the waiter is for */
};

client_list_t *client_list_new(pool_t *pool, fetcher_t *fetcher)
{
    client_list_t *list = NEW(client_list_t);
    list->pool = pool;
    list->fetcher = fetcher;
    list->running_seen_at = list->wanted_at = list->beat_at = LONG_AGO;
    list->pace = pace_of(0);
    list->turnover = turnover_new();
    list->urgent = must(zlistx_new());
    zlistx_set_destructor(list->urgent, (zlistx_destructor_fn *)zstr_free);
    return list;
}

void client_list_set_observer(client_list_t *list, list_observer_t observer)
{
    list->observer = observer;
}

const pace_t *client_list_pace(const client_list_t *list)
{
    return &list->pace;
}

void client_list_destroy(client_list_t **list)
{
    if (!*list)
        return;
    fetch_cancel(&(*list)->waiter);
    json_destroy(&(*list)->json);
    blob_release(&(*list)->text);
    turnover_destroy(&(*list)->turnover);
    zlistx_destroy(&(*list)->urgent);
    free((*list)->reread);
    free(*list);
    *list = NULL;
}

#define VIEW(list, child) (&(list)->views[child_id(child).slot])

void client_list_add_child(client_list_t *list, const child_t *child)
{
    nanos_t started_at = child_started_at(child), oldest = started_at;
    *VIEW(list, child) = (view_t){started_at, started_at, started_at};
    CHILDREN_FOREACH(other, list->pool)
        oldest = MIN(oldest, child_started_at(other));
    turnover_forget(&list->turnover, oldest);
}

bool client_list_is_resting(const client_list_t *list, const child_t *child)
{
    return VIEW(list, child)->resting;
}

child_t *client_list_primary(const client_list_t *list)
{
    CHILDREN_FOREACH(child, list->pool)
        if (child_id(child).serial == list->primary)
            return child;
    return NULL;
}

/* In a large fleet a sweep takes long, so rests are worth trying even while backups run. */
static nanos_t viewed_at(const client_list_t *list, const child_t *child)
{
    return list->pace.is_large ? VIEW(list, child)->rested_at : VIEW(list, child)->scanned_at;
}

/* How old a child's view is, not counting time in which sweeps have stood in for rests. */
static nanos_t view_age(const client_list_t *list, const child_t *child, nanos_t now)
{
    if (list->pace.is_large)
        return now - viewed_at(list, child);
    return list->running ? 0 : now - MAX(viewed_at(list, child), list->running_seen_at);
}

/* Where backups are being made, short attempts come and go, and a rescan finds them most cheaply.
 * Their counters may spoil it, so another is due as soon as they have ended. */
static bool needs_successor(const client_list_t *list, const child_t *primary, nanos_t now)
{
    nanos_t age = view_age(list, primary, now);
    if (!list->pace.is_large || !list->sweep.owed)
        return age >= list->pace.ageing;
    return age >= list->pace.ageing / 2 ||
           (!list->running && viewed_at(list, primary) < list->running_seen_at);
}

static bool is_behind(const client_list_t *list, const child_t *child)
{
    return viewed_at(list, child) < VIEW(list, child)->doubted_until;
}

static bool is_tied_up(const child_t *child, nanos_t now)
{
    return child_is_heavy(child) || child_is_overdue(child, now);
}

static bool has_better_view(const client_list_t *list, const child_t *child, const child_t *other)
{
    if (is_behind(list, child) != is_behind(list, other))
        return is_behind(list, other);
    return viewed_at(list, child) > viewed_at(list, other);
}

static void choose_primary(client_list_t *list, nanos_t now)
{
    child_t *best = client_list_primary(list);
    if (!best || !child_is_serving(best, now)) {
        best = NULL;
        list->primary = 0;
    } else if (is_tied_up(best, now)) {
        best = NULL; /* it stays the primary only if no other child can be */
    } else if (child_is_listing_clients(best) || /* or a slow list would always be thrown away */
               (!needs_successor(list, best, now) && !is_behind(list, best))) {
        return;
    }
    CHILDREN_FOREACH(child, list->pool)
        if (child_is_serving(child, now) && !is_tied_up(child, now) &&
            (!best || has_better_view(list, child, best)))
            best = child;
    if (best)
        list->primary = child_id(best).serial;
}

/* In a small fleet the last child is best, since it gets the fewest queries. In a large one they
 * take turns, since none rescans otherwise. */
static bool is_better_to_rest(const client_list_t *list, const child_t *child, const child_t *other)
{
    if (child_is_heavy(other))
        return !child_is_heavy(child) || !VIEW(list, other)->resting;
    return !child_is_heavy(child) &&
           (!list->pace.is_large || viewed_at(list, child) < viewed_at(list, other));
}

/* Rests a successor to the primary, or else the primary itself. */
static void arrange_rest(client_list_t *list, const child_t *primary, nanos_t now)
{
    const child_t *successor = NULL;
    CHILDREN_FOREACH(child, list->pool) {
        if (child == primary || !child_is_serving(child, now))
            continue;
        if (VIEW(list, child)->resting && !child_is_heavy(child))
            return;
        if (!successor || is_better_to_rest(list, child, successor))
            successor = child;
    }
    if (successor)
        VIEW(list, successor)->resting = true;
    nanos_t wanted_at = list->pace.is_large ? now : list->wanted_at;
    bool wanted_while_stale = view_age(list, primary, wanted_at) >= list->pace.stale;
    if (wanted_while_stale && (!successor || child_is_heavy(successor)))
        VIEW(list, primary)->resting = true;
}

bool client_list_is_current(const client_list_t *list, nanos_t now)
{
    const child_t *primary = client_list_primary(list);
    bool rereading = zlistx_size(list->urgent) || (list->waiter && list->upkeep == UPKEEP_URGENT);
    return primary && !rereading && !is_behind(list, primary) &&
           view_age(list, primary, now) < list->pace.stale;
}

static void on_upkeep(void *arg, const fetch_result_t *result, nanos_t now)
{
    client_list_t *list = arg;
    if (list->upkeep == UPKEEP_POLL || !result->asked_at)
        return;
    if (list->upkeep == UPKEEP_SWEEP)
        sweep_charge(&list->sweep, now - result->asked_at);
    if (result->status == STATUS_OK)
        list->observer.reread(list->observer.arg, bytes_of(list->reread), result, now);
}

static void reconsider_upkeep(void *arg, nanos_t now)
{
    client_list_t *list = arg;
    if (list->upkeep == UPKEEP_POLL && !client_list_is_current(list, now)) {
        fetch_cancel(&list->waiter);
        list->owes_poll = true;
    }
}

static char *next_to_sweep(client_list_t *list, nanos_t now)
{
    for (const json_t *row; (row = sweep_take(&list->sweep, &list->pace, now));)
        if (query_check_client(row_name(row), &(problem_t){0}))
            return must_copy(row_name(row));
    return NULL;
}

static void start_upkeep(client_list_t *list, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_upkeep, reconsider_upkeep};
    char *name = NULL;
    if (list->owes_poll && client_list_is_current(list, now)) {
        list->owes_poll = false;
        list->upkeep = UPKEEP_POLL;
    } else if ((name = zlistx_detach(list->urgent, NULL))) {
        list->upkeep = UPKEEP_URGENT;
    } else if ((name = next_to_sweep(list, now))) {
        list->upkeep = UPKEEP_SWEEP;
    } else {
        return;
    }
    fetch_spec_t spec = {
        .query = {name ? QUERY_CLIENT : QUERY_CLIENTS, bytes_of(name)},
        .not_before = now,
        .flow = &list->flow,
        /* A sweep may never pause, so it takes turns with the inventory. */
        .priority = list->upkeep == UPKEEP_SWEEP ? PRIORITY_INTERACTIVE : PRIORITY_WORKER,
        .lane = LANE_UPKEEP,
        .purpose = FOR_UPKEEP,
        .handlers = &handlers,
        .arg = list,
    };
    free(list->reread);
    list->reread = name;
    fetch(list->fetcher, &spec, &list->waiter, now);
}

/* All that is periodic starts together, which leaves the children idle in between. */
static void beat(client_list_t *list, const child_t *primary, nanos_t now)
{
    nanos_t period = list->pace.poll;
    if (pool_is_alone(list->pool, primary))
        period = MAX(period, LONE_POLL);
    if (now < list->beat_at + period)
        return;
    list->beat_at = now;
    list->owes_poll |= !list->json || now >= list->accepted_at + period / 4;
    sweep_grant(&list->sweep, &list->pace, period);
    list->observer.beat(list->observer.arg, now);
}

void client_list_update(client_list_t *list, nanos_t now)
{
    CHILDREN_FOREACH(child, list->pool) {
        if (child_state(child) != CHILD_IDLE || now < child_since(child) + REST)
            continue;
        VIEW(list, child)->resting = false;
        VIEW(list, child)->rested_at = now - REST;
        /* Polls of a large fleet are too far apart to tell that no backup has spoilt the rest. */
        if (!list->pace.is_large && !list->running && list->running_seen_at < now - REST)
            VIEW(list, child)->scanned_at = now - REST;
    }
    uint64_t former = list->primary;
    choose_primary(list, now);
    const child_t *primary = client_list_primary(list);
    if (!primary)
        return;
    list->owes_poll |= list->primary != former;
    if (needs_successor(list, primary, now))
        arrange_rest(list, primary, now);
    beat(list, primary, now);
    if (!list->waiter)
        start_upkeep(list, now);
}

void client_list_want(client_list_t *list, nanos_t now)
{
    list->wanted_at = now;
}

static void catch_up(client_list_t *list, child_t *child, nanos_t now)
{
    VIEW(list, child)->resting = true;
    if (list->running) /* only a new child is sure to be current */
        child_expire(child, now);
}

static void doubt_until_rested(client_list_t *list, child_t *child, nanos_t now)
{
    VIEW(list, child)->doubted_until = turnover_last(&list->turnover);
    catch_up(list, child, now);
}

/* Only a new child is sure to settle this doubt. In a large fleet the old primary goes on. */
static void doubt_until_replaced(client_list_t *list, child_t *child, nanos_t now)
{
    VIEW(list, child)->doubted_until = now;
    VIEW(list, child)->resting = true;
    child_expire(child, now);
    CHILDREN_FOREACH(other, list->pool)
        if (child_id(other).serial == list->source)
            VIEW(list, other)->rested_at = now;
}

/* A rest is no proof that a child has seen a client come or go, since a backup that no list has
 * shown yet may have spoilt it. A new client's first backup often does. */
static bool may_have_missed(const client_list_t *list, const child_t *child, bytes_t burp_client)
{
    return VIEW(list, child)->proven_at < turnover_moved_at(&list->turnover, burp_client);
}

/* Whether a new primary's list is at least as recent as the last one. If it may not be, arranges
 * for the child to catch up. */
static bool check_successor(client_list_t *list, child_t *child, const json_t *json,
                            const difference_t *difference, nanos_t now)
{
    nanos_t scanned_at = VIEW(list, child)->scanned_at;
    bool is_older = (difference->lost && scanned_at < list->turnover.gained_at) ||
                    (difference->gained && scanned_at < list->turnover.lost_at);
    if (is_older && !list->pace.is_large) {
        doubt_until_rested(list, child, now);
        return false;
    }
    for (size_t i = 0; i < difference->count; i++)
        is_older |= may_have_missed(list, child, difference->names[i]);
    if (is_older) {
        doubt_until_replaced(list, child, now);
        return false;
    }
    if (list->checked == child_id(child).serial)
        return true;
    list->checked = child_id(child).serial;
    rows_add_changed(list->urgent, list->json, json);
    return zlistx_size(list->urgent) == 0;
}

static bool adopt(client_list_t *list, child_t *child, blob_t *reply, nanos_t now)
{
    json_t *json = json_parse(blob_bytes(reply));
    difference_t difference = difference_between(list->json, json);
    bool is_believed = !list->json || child_id(child).serial == list->source ||
                       check_successor(list, child, json, &difference, now);
    if (is_believed)
        turnover_add(&list->turnover, &difference, now);
    free(difference.names);
    if (!is_believed) {
        json_destroy(&json);
        list->owes_poll = true;
        return false;
    }
    json_destroy(&list->json);
    blob_release(&list->text);
    list->json = json;
    list->text = blob_share(reply);
    list->running = false;
    size_t count = 0;
    JSON_FOREACH(row, json_get(json, "clients")) {
        list->running |= strcmp(json_text(row, "run_status"), "running") == 0;
        count++;
    }
    list->pace = pace_of(count);
    sweep_set_rows(&list->sweep, json_get(json, "clients"), count);
    list->is_news = true;
    return true;
}

/* Backups have begun since the last list, so the rests in between may have had no effect. Returns
 * whether the new list is recent enough to be shown before its rows have been reread. */
static bool notice_backups(client_list_t *list, nanos_t now)
{
    if (now < list->accepted_at + UNWATCHED || list->pace.is_large)
        return true;
    JSON_FOREACH(row, json_get(list->json, "clients"))
        rows_add_name(list->urgent, row);
    return zlistx_size(list->urgent) == 0;
}

bool client_list_accept(client_list_t *list, child_t *child, blob_t *reply, nanos_t now)
{
    if (child_id(child).serial != list->primary)
        return false;
    bool was_quiet = list->json && !list->running;
    bool unchanged = list->text && bytes_equal(blob_bytes(list->text), blob_bytes(reply));
    if (!unchanged && !adopt(list, child, reply, now))
        return false;
    bool current = !(was_quiet && list->running) || notice_backups(list, now);
    view_t *view = VIEW(list, child);
    if (list->pace.is_large) /* it has shown that it knows of those changes */
        view->scanned_at = MAX(view->scanned_at, turnover_last(&list->turnover));
    view->proven_at = now;
    list->source = list->primary;
    list->source_view = *view;
    list->checked = 0;
    list->accepted_at = now;
    list->owes_poll = !current;
    if (list->running) {
        list->running_seen_at = now;
        sweep_hurry(&list->sweep);
    }
    const json_t *news = list->is_news ? list->json : NULL;
    if (current && list->observer.listed(list->observer.arg, news, child_since(child), now))
        list->is_news = false;
    return current;
}

/* burp answers for a client that it hides too, but without backups. It may not spell a name as it
 * was asked for. */
void client_list_notice_client(client_list_t *list, const child_t *child, bytes_t burp_client,
                               bytes_t reply)
{
    if (!list->json || rows_find(list->json, burp_client))
        return;
    json_t *json = json_parse(reply);
    bytes_t name = row_name(reply_row(json));
    if (reply_backup(json) && !rows_find(list->json, name) && !may_have_missed(list, child, name)) {
        view_t *view = VIEW(list, child); /* it has scanned later than the list's source had */
        view->scanned_at = MAX(view->scanned_at, list->source_view.scanned_at);
        view->rested_at = MAX(view->rested_at, list->source_view.rested_at);
        list->primary = child_id(child).serial;
        list->owes_poll = true;
    }
    json_destroy(&json);
}

bool client_list_confirm_absence(client_list_t *list, child_t *child, bytes_t burp_client,
                                 nanos_t now)
{
    client_list_want(list, now);
    bool has_rested = VIEW(list, child)->scanned_at >= list->turnover.gained_at;
    if (child_id(child).serial == list->source ||
        (has_rested && !may_have_missed(list, child, burp_client)) ||
        !rows_find(list->json, burp_client))
        return true;
    if (has_rested)
        child_expire(child, now);
    catch_up(list, child, now);
    return false;
}
