#include "worker/fetch/client_list.h"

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

struct client_list {
    seats_t *seats;
    seat_t *primary;
    uint64_t primary_serial;

    blob_t *text; /* the last list accepted */
    json_t *list;
    uint64_t source;     /* the child that gave it */
    nanos_t set_seen_at; /* when its set of clients was first seen */
    bool running;        /* it shows a backup running */
    nanos_t running_seen_at;
    nanos_t accepted_at;
    nanos_t listed_at;
    nanos_t wanted_at;

    uint64_t doubted;  /* a child whose set of clients may be older than the list's */
    uint64_t checked;  /* a child whose differing rows have been given to it to reread */
    size_t unchecked;  /* those still to do, at the head of `rereads` */
    zlistx_t *rereads; /* the names of clients to reread */
    char *reread;
    nanos_t swept_at;
};

client_list_t *client_list_new(seats_t *seats)
{
    client_list_t *client_list = NEW(client_list_t);
    client_list->seats = seats;
    client_list->running_seen_at = client_list->wanted_at = client_list->listed_at = LONG_AGO;
    client_list->rereads = must(zlistx_new());
    zlistx_set_destructor(client_list->rereads, (zlistx_destructor_fn *)zstr_free);
    return client_list;
}

void client_list_destroy(client_list_t **client_list)
{
    if (!*client_list)
        return;
    json_destroy(&(*client_list)->list);
    blob_release(&(*client_list)->text);
    zlistx_destroy(&(*client_list)->rereads);
    free((*client_list)->reread);
    free(*client_list);
    *client_list = NULL;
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

static bool add_reread(client_list_t *client_list, const json_t *row, bool first)
{
    bytes_t name = name_of(row);
    bool askable =
        name.size && name.size <= NAME_MAX && !bytes_hold(name, ':') && !bytes_hold(name, '\n');
    if (askable)
        (first ? zlistx_add_start : zlistx_add_end)(client_list->rereads, must_copy(name));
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
static void sweep(client_list_t *client_list, nanos_t now)
{
    bool all = client_list->running_seen_at >= client_list->swept_at;
    client_list->swept_at = now;
    JSON_FOREACH(row, json_get(client_list->list, "clients"))
        if (all || is_unfinished(row))
            add_reread(client_list, row, false);
}

/* How old the primary's view is, not counting time in which resting would not have helped. */
static nanos_t view_age(const client_list_t *client_list, nanos_t now)
{
    return client_list->running
               ? 0
               : now - MAX(client_list->primary->scanned_at, client_list->running_seen_at);
}

static bool is_behind(const client_list_t *client_list, const seat_t *seat)
{
    return seat->serial == client_list->doubted && seat->scanned_at < client_list->set_seen_at;
}

static bool is_tied_up(const seat_t *seat, nanos_t now)
{
    return seat_browses(seat) || (seat->attempt && now >= seat->attempt->overdue_at);
}

static void elect(client_list_t *client_list, nanos_t now)
{
    seat_t *primary = client_list->primary;
    if (primary && (primary->serial != client_list->primary_serial || !seat_serves(primary, now)))
        primary = client_list->primary = NULL;
    if (primary && is_tied_up(primary, now)) /* it stays only if no other is better */
        primary = NULL;
    if (primary && primary->attempt && primary->attempt->lane == LANE_LISTING)
        return; /* or a slow list would be thrown away each time */
    if (primary && view_age(client_list, now) < AGEING && !is_behind(client_list, primary))
        return;
    SEATS_FOREACH(seat, client_list->seats)
        if (seat_serves(seat, now) && !is_tied_up(seat, now) &&
            (!primary || seat->scanned_at > primary->scanned_at))
            primary = seat;
    if (primary) {
        client_list->primary = primary;
        client_list->primary_serial = primary->serial;
    }
}

static void arrange_rest(client_list_t *client_list, nanos_t now)
{
    seat_t *successor = NULL;
    SEATS_FOREACH(seat, client_list->seats) {
        if (seat == client_list->primary || !seat_serves(seat, now))
            continue;
        if (seat->resting && !seat_browses(seat))
            return;
        if (!successor || (seat_browses(successor) && !successor->resting) || !seat_browses(seat))
            successor = seat;
    }
    if (successor)
        successor->resting = true;
    bool wanted_stale = view_age(client_list, now) >= STALE &&
                        view_age(client_list, client_list->wanted_at) >= STALE;
    if (wanted_stale && (!successor || seat_browses(successor)))
        client_list->primary->resting = true;
}

void client_list_tick(client_list_t *client_list, nanos_t now)
{
    SEATS_FOREACH(seat, client_list->seats) {
        if (seat->state != SEAT_READY || seat->attempt || now < seat->idle_since + REST)
            continue;
        seat->resting = false;
        if (!client_list->running && client_list->running_seen_at < now - REST)
            seat->scanned_at = now - REST;
    }
    elect(client_list, now);
    if (client_list->primary && view_age(client_list, now) >= AGEING)
        arrange_rest(client_list, now);
    if (now >= client_list->swept_at + SWEEP_PERIOD && zlistx_size(client_list->rereads) == 0)
        sweep(client_list, now);
}

seat_t *client_list_primary(const client_list_t *client_list)
{
    return client_list->primary;
}

bool client_list_may_list(const client_list_t *client_list, nanos_t now)
{
    return client_list->primary && !client_list->unchecked &&
           !is_behind(client_list, client_list->primary) && view_age(client_list, now) < STALE;
}

void client_list_want(client_list_t *client_list, nanos_t now)
{
    client_list->wanted_at = now;
}

bool client_list_next_reread(client_list_t *client_list, query_t *query, nanos_t now)
{
    if (now >= client_list->listed_at + POLL_PERIOD && client_list_may_list(client_list, now)) {
        client_list->listed_at = now;
        *query = (query_t){.kind = QUERY_CLIENTS};
        return true;
    }
    free(client_list->reread);
    zlistx_first(client_list->rereads);
    client_list->reread = zlistx_detach_cur(client_list->rereads);
    client_list->unchecked -= client_list->unchecked > 0;
    *query = (query_t){.kind = QUERY_CLIENT, .client = bytes_of(client_list->reread)};
    return client_list->reread != NULL;
}

static void catch_up(const client_list_t *client_list, seat_t *seat, nanos_t now)
{
    seat->resting = true;
    if (client_list->running) /* only a new child is sure to be current */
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

/* Whether a list from a new primary is no older than the last. If it may be, sees to that. */
static bool follows_on(client_list_t *client_list, seat_t *seat, const json_t *list,
                       bool same_clients, nanos_t now)
{
    if (!same_clients && seat->scanned_at < client_list->set_seen_at) {
        client_list->doubted = seat->serial;
        catch_up(client_list, seat, now);
        return false;
    }
    if (client_list->checked == seat->serial)
        return true;
    client_list->checked = seat->serial;
    const json_t *next = json_first(json_get(client_list->list, "clients"));
    JSON_FOREACH(row, json_get(list, "clients")) {
        const json_t *old = next && bytes_equal(name_of(next), name_of(row))
                                ? next
                                : find_row(client_list->list, name_of(row));
        if (old && !bytes_equal(backups_of(old), backups_of(row)))
            client_list->unchecked += add_reread(client_list, row, true);
        next = old ? old->next : next;
    }
    return client_list->unchecked == 0;
}

static bool adopt(client_list_t *client_list, seat_t *seat, blob_t *reply, nanos_t now)
{
    json_t *list = json_parse(blob_bytes(reply));
    bool same_clients = client_list->list && have_same_clients(list, client_list->list);
    if (client_list->list && seat->serial != client_list->source &&
        !follows_on(client_list, seat, list, same_clients, now)) {
        json_destroy(&list);
        client_list->listed_at = LONG_AGO;
        return false;
    }
    if (!same_clients)
        client_list->set_seen_at = now;
    json_destroy(&client_list->list);
    blob_release(&client_list->text);
    client_list->list = list;
    client_list->text = blob_share(reply);
    client_list->running = false;
    JSON_FOREACH(row, json_get(list, "clients"))
        client_list->running |= strcmp(json_text(row, "run_status"), "running") == 0;
    return true;
}

/* Backups have begun since the last list, and may have spoilt the rests that were counted on.
 * Returns whether this list is recent enough to be shown before its rows have been reread. */
static bool notice_backups(client_list_t *client_list, nanos_t now)
{
    if (now < client_list->accepted_at + 2 * POLL_PERIOD) {
        client_list->swept_at = LONG_AGO;
        return true;
    }
    JSON_FOREACH(row, json_get(client_list->list, "clients"))
        client_list->unchecked += add_reread(client_list, row, true);
    client_list->swept_at = now;
    return client_list->unchecked == 0;
}

bool client_list_accept(client_list_t *client_list, seat_t *seat, blob_t *reply, nanos_t now)
{
    if (seat != client_list->primary)
        return false;
    bool was_quiet = client_list->list && !client_list->running;
    bool unchanged =
        client_list->text && bytes_equal(blob_bytes(client_list->text), blob_bytes(reply));
    if (!unchanged && !adopt(client_list, seat, reply, now))
        return false;
    bool current = !(was_quiet && client_list->running) || notice_backups(client_list, now);
    client_list->source = seat->serial;
    client_list->checked = 0;
    client_list->accepted_at = client_list->listed_at = now;
    if (client_list->running)
        client_list->running_seen_at = now;
    return current;
}

bool client_list_confirm_absence(client_list_t *client_list, seat_t *seat, bytes_t client,
                                 nanos_t now)
{
    client_list_want(client_list, now);
    if (seat->serial == client_list->source || seat->scanned_at >= client_list->set_seen_at ||
        !find_row(client_list->list, client))
        return true;
    catch_up(client_list, seat, now);
    return false;
}
