#include "worker/methods/feed.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "worker/methods/recap.h"

/* Two workers notice the same event at different times, and their clocks may differ too. */
enum { OVERLAP_SECONDS = 300 };

typedef struct {
    producer_t base;
    const backend_t *backend;
    journal_t *journal;
    feed_spec_t spec; /* its cursor moves with each row */
    bool is_placed;
    int64_t after, end; /* serials: it has looked at those up to `after` */

    events_t queue; /* to print first. Those that are not from the journal have no serial */
    size_t printed;
    recap_t recap;
    disk_read_t *read;
    waitlist_t read_ends;
} feed_t;

static const char *server_of(const feed_t *feed)
{
    return feed->backend->sources.context->settings->worker.server;
}

static void start_recap(feed_t *feed, int64_t since, int64_t until)
{
    if (feed->spec.filter.types & 1U << EVENT_BACKUP_FINISHED)
        feed->recap = (recap_t){since, until, .is_open = true};
}

/* A reader that came with a cursor is also told of the backups that finished in the gap. */
static void add_gap(feed_t *feed, int64_t since, int64_t until, const char *reason)
{
    event_text_t text;
    event_t gap = event_of_gap(&text, since, until, reason);
    event_identify(&gap, server_of(feed), since << 22 ^ until);
    events_add(&feed->queue, &gap);
    if (feed->spec.origin != FROM_TIME || feed->is_placed)
        start_recap(feed, since, until);
}

#define BEFORE_JOURNAL "the journal does not reach back so far"

/* For a reader that has no place in this journal, but only a time. */
static void place_by_time(feed_t *feed)
{
    const journal_head_t *head = journal_head(feed->journal);
    const cursor_t *cursor = &feed->spec.cursor;
    int64_t wanted_from = MAX(cursor->floor, cursor->complete_until);
    int64_t watched_from = head->began ? MAX(head->began, head->kept_from) : time(NULL);
    if (wanted_from < watched_from)
        add_gap(feed, wanted_from, watched_from, BEFORE_JOURNAL);
    if (feed->spec.recaps)
        start_recap(feed, wanted_from, INT64_MAX);
    int64_t from = MAX(MAX(cursor->floor, wanted_from - OVERLAP_SECONDS), head->kept_from);
    feed->after = serial_of_time(from) - 1;
    feed->is_placed = true;
}

static void on_read(void *arg, event_page_t *page, bool ok, nanos_t now)
{
    feed_t *feed = arg;
    if (ok) {
        feed->queue = page->events;
        page->events = (events_t){0};
    } else {
        add_gap(feed, time_of_serial(feed->after + 1), time_of_serial(page->until) + 1,
                "the journal could not be read");
    }
    feed->after = ok ? page->after : page->until;
    waitlist_wake(&feed->read_ends, STATUS_OK, "", now);
}

/* For the events up to `until`, which are no longer in memory. */
static void read_page(feed_t *feed, int64_t until)
{
    int64_t kept_from = journal_head(feed->journal)->kept_from;
    int64_t wanted_from = MAX(time_of_serial(feed->after + 1), feed->spec.cursor.complete_until);
    if (wanted_from < kept_from) {
        add_gap(feed, wanted_from, kept_from, BEFORE_JOURNAL);
        feed->after = serial_of_time(kept_from) - 1;
        return;
    }
    event_page_t page = {feed->spec.filter, feed->after, until};
    disk_read_events(inventory_disk(feed->backend->inventory), &page, on_read, feed, &feed->read);
}

static void advance(feed_t *feed, int64_t serial, int64_t complete_until)
{
    cursor_t *cursor = &feed->spec.cursor;
    *cursor = (cursor_t){journal_head(feed->journal)->id, serial,
                         MAX(cursor->complete_until, complete_until), cursor->floor};
}

static void print_event(FILE *out, feed_t *feed, const event_t *event)
{
    const cursor_t *cursor = &feed->spec.cursor;
    /* Another worker's gaps and outages mean nothing for a time that this reader has seen. */
    if (event->serial && !event->burp_client.size && event->time < cursor->complete_until)
        return;
    if (event->burp_client.size &&
        !client_limit_allows(feed->spec.client_limit, event->burp_client))
        return;
    if (event->serial)
        advance(feed, event->serial, event->complete_until);
    putc('{', out);
    event_print(out, event, server_of(feed));
    fputs(",\"cursor\":\"", out);
    cursor_print(out, cursor);
    fputs("\"}\n", out);
}

static void print_bookmark(FILE *out, feed_t *feed, cursor_t published)
{
    advance(feed, feed->after, published.complete_until);
    fputs("{\"cursor\":\"", out);
    cursor_print(out, &feed->spec.cursor);
    fprintf(out, "\",\"watched_until\":%" PRId64 "}\n", published.complete_until);
}

static void read_journal(FILE *out, feed_t *feed)
{
    int64_t recent_after;
    const events_t *recent = journal_recent(feed->journal, &recent_after);
    cursor_t published = journal_published(feed->journal);
    if (feed->after < recent_after) {
        read_page(feed, recent_after);
    } else if (feed->after < published.serial) {
        size_t next = events_after(recent, feed->after);
        const event_t *event = next < recent->count ? recent->items[next] : NULL;
        feed->after = event ? MIN(event->serial, published.serial) : published.serial;
        if (event && event->serial == feed->after && event_passes(event, &feed->spec.filter))
            print_event(out, feed, event);
    } else {
        feed->base.finished = feed->after >= feed->end;
        if (feed->base.finished || feed->spec.follows)
            print_bookmark(out, feed, published);
        journal_await(feed->journal, &feed->base.more);
    }
}

static void step(FILE *out, feed_t *feed)
{
    inventory_t *inventory = feed->backend->inventory;
    if (feed->printed < feed->queue.count) {
        print_event(out, feed, feed->queue.items[feed->printed++]);
        return;
    }
    events_clear(&feed->queue);
    feed->printed = 0;
    if (feed->read)
        waitlist_join(&feed->read_ends, &feed->base.more);
    else if (feed->is_placed && !feed->recap.is_open)
        read_journal(out, feed);
    else if (!feed->is_placed || !recap_step(&feed->recap, inventory, &feed->spec.filter,
                                             server_of(feed), &feed->queue))
        inventory_await(inventory, &feed->base.more);
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    feed_t *feed = (feed_t *)base;
    const journal_head_t *head = journal_head(feed->journal);
    /* Where a gap ends is not known until burp has answered. */
    if (!feed->is_placed && (head->began || !feed->spec.follows))
        place_by_time(feed);
    if ((!feed->is_placed || feed->recap.is_open) && head->is_down &&
        pool_problem(feed->backend->pool)) {
        problem_set(problem, "%s", pool_problem(feed->backend->pool));
        return STATUS_UNAVAILABLE;
    }
    printout_t rows;
    printout_open(&rows);
    while (!base->more.list && out->size + (size_t)ftell(rows.out) < limit)
        step(rows.out, feed);
    printout_close(&rows, out);
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    feed_t *feed = (feed_t *)base;
    disk_read_cancel(&feed->read);
    recap_clear(&feed->recap);
    events_clear(&feed->queue);
}

producer_t *feed_new(const backend_t *backend, const feed_spec_t *spec)
{
    feed_t *feed = NEW(feed_t);
    *feed = (feed_t){{produce, destroy, blob_new()},
                     backend,
                     inventory_journal(backend->inventory),
                     *spec,
                     .is_placed = true};
    TAILQ_INIT(&feed->read_ends);
    const journal_head_t *head = journal_head(feed->journal);
    cursor_t *cursor = &feed->spec.cursor;
    feed->end = spec->follows ? INT64_MAX : head->last_serial;
    if (spec->origin == FROM_NOW) {
        *cursor = journal_published(feed->journal);
        cursor->floor = time(NULL);
    } else if (spec->origin == FROM_START) {
        *cursor =
            (cursor_t){head->id, serial_of_time(head->kept_from) - 1, .floor = head->kept_from};
    } else {
        feed->is_placed = cursor->journal == head->id && cursor->serial <= head->last_serial;
    }
    feed->after = cursor->serial;
    return &feed->base;
}
