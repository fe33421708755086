#include "worker/roster.h"

#include <czmq.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "proto/flags.h"

/* The server's broadcast, every 5 s, is input too. It can spoil one second, but not two. */
#define REST MILLISECONDS(2200)
#define AGEING SECONDS(8)
#define STALE MILLISECONDS(12500) /* with the default max_age, within the 15 s promised */
#define POLL_PERIOD SECONDS(4)
#define SWEEP_PERIOD SECONDS(8)

struct roster {
    seats_t *seats;
    seat_t *lister;
    uint64_t lister_serial;

    blob_t *text; /* the last list accepted */
    json_t *list;
    uint64_t source;     /* the child that gave it */
    nanos_t set_seen_at; /* when its set of clients was first seen */
    bool running;        /* it shows a backup running */
    nanos_t running_seen_at;
    nanos_t accepted_at;
    nanos_t listed_at;
    nanos_t wanted_at;

    uint64_t doubted; /* a child whose set of clients may be older than the list's */
    uint64_t checked; /* a child whose differing rows have been given to it to reread */
    size_t unchecked; /* those still to do, at the head of `chores` */
    zlistx_t *chores; /* the names of clients to reread */
    char *chore;
    nanos_t swept_at;
};

roster_t *roster_new(seats_t *seats)
{
    roster_t *roster = NEW(roster_t);
    roster->seats = seats;
    roster->running_seen_at = roster->wanted_at = roster->listed_at = LONG_AGO;
    roster->chores = must(zlistx_new());
    zlistx_set_destructor(roster->chores, (zlistx_destructor_fn *)zstr_free);
    return roster;
}

void roster_destroy(roster_t **roster)
{
    if (!*roster)
        return;
    json_destroy(&(*roster)->list);
    blob_release(&(*roster)->text);
    zlistx_destroy(&(*roster)->chores);
    free((*roster)->chore);
    free(*roster);
    *roster = NULL;
}

static bytes_t name_of(const json_t *row)
{
    return bytes_of(json_text(row, "name"));
}

static const json_t *find_row(const json_t *list, bytes_t name)
{
    JSON_FOREACH(row, json_get(list, "clients"))
        if (bytes_equal(name_of(row), name))
            return row;
    return NULL;
}

static bool add_chore(roster_t *roster, const json_t *row, bool first)
{
    bytes_t name = name_of(row);
    bool askable =
        name.size && name.size <= NAME_MAX && !bytes_hold(name, ':') && !bytes_hold(name, '\n');
    if (askable)
        (first ? zlistx_add_start : zlistx_add_end)(roster->chores, must_copy(name));
    return askable;
}

static bool is_unfinished(const json_t *row)
{
    JSON_FOREACH(backup, json_get(row, "backups"))
        if (!backup_is_finished(backup))
            return true;
    return false;
}

/* Even a rested child can miss the end of a backup, as it compares times in whole seconds. */
static void sweep(roster_t *roster, nanos_t now)
{
    bool all = roster->running_seen_at >= roster->swept_at;
    roster->swept_at = now;
    JSON_FOREACH(row, json_get(roster->list, "clients"))
        if (all || is_unfinished(row))
            add_chore(roster, row, false);
}

/* How old the lister's view is, not counting time in which resting would not have helped. */
static nanos_t view_age(const roster_t *roster, nanos_t now)
{
    return roster->running ? 0 : now - MAX(roster->lister->scanned_at, roster->running_seen_at);
}

static bool is_behind(const roster_t *roster, const seat_t *seat)
{
    return seat->serial == roster->doubted && seat->scanned_at < roster->set_seen_at;
}

static bool is_tied_up(const seat_t *seat, nanos_t now)
{
    return seat_browses(seat) || (seat->job && now >= seat->job->overdue_at);
}

static void elect(roster_t *roster, nanos_t now)
{
    seat_t *lister = roster->lister;
    if (lister && (lister->serial != roster->lister_serial || !seat_serves(lister, now)))
        lister = roster->lister = NULL;
    if (lister && is_tied_up(lister, now)) /* it stays only if no other is better */
        lister = NULL;
    if (lister && lister->job && lister->job->lane == LANE_LISTING)
        return; /* or a slow list would be thrown away each time */
    if (lister && view_age(roster, now) < AGEING && !is_behind(roster, lister))
        return;
    SEATS_FOREACH(seat, roster->seats)
        if (seat_serves(seat, now) && !is_tied_up(seat, now) &&
            (!lister || seat->scanned_at > lister->scanned_at))
            lister = seat;
    if (lister) {
        roster->lister = lister;
        roster->lister_serial = lister->serial;
    }
}

static void arrange_rest(roster_t *roster, nanos_t now)
{
    seat_t *successor = NULL;
    SEATS_FOREACH(seat, roster->seats) {
        if (seat == roster->lister || !seat_serves(seat, now))
            continue;
        if (seat->resting && !seat_browses(seat))
            return;
        if (!successor || (seat_browses(successor) && !successor->resting) || !seat_browses(seat))
            successor = seat;
    }
    if (successor)
        successor->resting = true;
    bool wanted_stale =
        view_age(roster, now) >= STALE && view_age(roster, roster->wanted_at) >= STALE;
    if (wanted_stale && (!successor || seat_browses(successor)))
        roster->lister->resting = true;
}

void roster_tend(roster_t *roster, nanos_t now)
{
    SEATS_FOREACH(seat, roster->seats) {
        if (seat->state != SEAT_READY || seat->job || now < seat->idle_since + REST)
            continue;
        seat->resting = false;
        if (!roster->running && roster->running_seen_at < now - REST)
            seat->scanned_at = now - REST;
    }
    elect(roster, now);
    if (roster->lister && view_age(roster, now) >= AGEING)
        arrange_rest(roster, now);
    if (now >= roster->swept_at + SWEEP_PERIOD && zlistx_size(roster->chores) == 0)
        sweep(roster, now);
}

seat_t *roster_lister(const roster_t *roster)
{
    return roster->lister;
}

bool roster_may_list(const roster_t *roster, nanos_t now)
{
    return roster->lister && !roster->unchecked && !is_behind(roster, roster->lister) &&
           view_age(roster, now) < STALE;
}

void roster_want(roster_t *roster, nanos_t now)
{
    roster->wanted_at = now;
}

bool roster_next_chore(roster_t *roster, query_t *query, nanos_t now)
{
    if (now >= roster->listed_at + POLL_PERIOD && roster_may_list(roster, now)) {
        roster->listed_at = now;
        *query = (query_t){.kind = QUERY_CLIENTS};
        return true;
    }
    free(roster->chore);
    zlistx_first(roster->chores);
    roster->chore = zlistx_detach_cur(roster->chores);
    roster->unchecked -= roster->unchecked > 0;
    *query = (query_t){.kind = QUERY_CLIENT, .client = bytes_of(roster->chore)};
    return roster->chore != NULL;
}

static void catch_up(const roster_t *roster, seat_t *seat, nanos_t now)
{
    seat->resting = true;
    if (roster->running) /* only a new child is sure to be current */
        seat->expires_at = MIN(seat->expires_at, now);
}

static bool have_same_clients(const json_t *a, const json_t *b)
{
    const json_t *other = json_first(json_get(b, "clients"));
    JSON_FOREACH(row, json_get(a, "clients")) {
        if (!other || !bytes_equal(name_of(row), name_of(other)))
            return false;
        other = other->next;
    }
    return !other;
}

static bytes_t backups_of(const json_t *row)
{
    const json_t *backups = json_get(row, "backups");
    return backups ? backups->span : (bytes_t){0};
}

/* Whether a list from a new lister is no older than the last. If it may be, sees to that. */
static bool follows_on(roster_t *roster, seat_t *seat, const json_t *list, bool same_clients,
                       nanos_t now)
{
    if (!same_clients && seat->scanned_at < roster->set_seen_at) {
        roster->doubted = seat->serial;
        catch_up(roster, seat, now);
        return false;
    }
    if (roster->checked == seat->serial)
        return true;
    roster->checked = seat->serial;
    const json_t *next = json_first(json_get(roster->list, "clients"));
    JSON_FOREACH(row, json_get(list, "clients")) {
        const json_t *old = next && bytes_equal(name_of(next), name_of(row))
                                ? next
                                : find_row(roster->list, name_of(row));
        if (old && !bytes_equal(backups_of(old), backups_of(row)))
            roster->unchecked += add_chore(roster, row, true);
        next = old ? old->next : next;
    }
    return roster->unchecked == 0;
}

static bool adopt(roster_t *roster, seat_t *seat, blob_t *reply, nanos_t now)
{
    json_t *list = json_parse(blob_bytes(reply));
    bool same_clients = roster->list && have_same_clients(list, roster->list);
    if (roster->list && seat->serial != roster->source &&
        !follows_on(roster, seat, list, same_clients, now)) {
        json_destroy(&list);
        roster->listed_at = LONG_AGO;
        return false;
    }
    if (!same_clients)
        roster->set_seen_at = now;
    json_destroy(&roster->list);
    blob_release(&roster->text);
    roster->list = list;
    roster->text = blob_share(reply);
    roster->running = false;
    JSON_FOREACH(row, json_get(list, "clients"))
        roster->running |= strcmp(json_text(row, "run_status"), "running") == 0;
    return true;
}

/* Backups have begun since the last list, and may have spoilt the rests that were counted on.
 * Returns whether this list is recent enough to be shown before its rows have been reread. */
static bool notice_backups(roster_t *roster, nanos_t now)
{
    if (now < roster->accepted_at + 2 * POLL_PERIOD) {
        roster->swept_at = LONG_AGO;
        return true;
    }
    JSON_FOREACH(row, json_get(roster->list, "clients"))
        roster->unchecked += add_chore(roster, row, true);
    roster->swept_at = now;
    return roster->unchecked == 0;
}

bool roster_accept(roster_t *roster, seat_t *seat, blob_t *reply, nanos_t now)
{
    if (seat != roster->lister)
        return false;
    bool was_quiet = roster->list && !roster->running;
    bool unchanged = roster->text && bytes_equal(blob_bytes(roster->text), blob_bytes(reply));
    if (!unchanged && !adopt(roster, seat, reply, now))
        return false;
    bool current = !(was_quiet && roster->running) || notice_backups(roster, now);
    roster->source = seat->serial;
    roster->checked = 0;
    roster->accepted_at = roster->listed_at = now;
    if (roster->running)
        roster->running_seen_at = now;
    return current;
}

bool roster_confirm_absence(roster_t *roster, seat_t *seat, bytes_t client, nanos_t now)
{
    roster_want(roster, now);
    if (seat->serial == roster->source || seat->scanned_at >= roster->set_seen_at ||
        !find_row(roster->list, client))
        return true;
    catch_up(roster, seat, now);
    return false;
}
