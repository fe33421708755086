#include "worker/journal/journal.h"

#include <sodium.h>

#include "base/runtime/alloc.h"

enum {
    RECENT = 2000,        /* followers that are further behind read from the store */
    UNSAVED_MAX = 100000, /* beyond this, events that the store can't take give way to a gap */
    EXPIRY_STEP = 86400,  /* seconds of events that one write deletes, in case the clock is wrong */
};

/* After a crash, the gap starts at most this much too early. */
#define HEAD_PERIOD SECONDS(30)

struct journal {
    const settings_t *settings;
    journal_store_t store;
    journal_head_t head;
    nanos_t head_put_at;

    events_t recent;
    int64_t recent_after; /* each of these three is a serial */
    int64_t published, saved;
    waitlist_t waitlist;

    nanos_t listed_at; /* LONG_AGO until this worker's first list */
    nanos_t unconfirmed_at;
    int64_t unconfirmed_time;
};

journal_t *journal_new(const settings_t *settings, journal_store_t store)
{
    journal_t *journal = NEW(journal_t);
    *journal = (journal_t){settings, store, .listed_at = LONG_AGO, .unconfirmed_at = NEVER};
    TAILQ_INIT(&journal->waitlist);
    return journal;
}

static void put_head(journal_t *journal)
{
    journal->store.put_head(journal->store.arg, &journal->head);
}

void journal_destroy(journal_t **journal)
{
    if (!*journal)
        return;
    if ((*journal)->head.id)
        put_head(*journal);
    events_clear(&(*journal)->recent);
    free(*journal);
    *journal = NULL;
}

void journal_add(journal_t *journal, event_t event, int64_t occurrence)
{
    journal_head_t *head = &journal->head;
    head->last_serial = MAX(head->last_serial + 1, (int64_t)clock_wall_microseconds());
    event.serial = head->last_serial;
    event.complete_until = head->complete_until;
    event_identify(&event, journal->settings->worker.server, occurrence);
    events_add(&journal->recent, &event);
    journal->store.put_event(journal->store.arg, &event);
}

/* Only this worker has had this gap, so its id need not be the same elsewhere. */
static void add_gap(journal_t *journal, int64_t since, int64_t until, const char *reason)
{
    journal_add(journal, event_of_gap(&(event_text_t){0}, since, until, reason),
                (int64_t)clock_wall_microseconds());
}

static void start(journal_t *journal, const journal_head_t *stored)
{
    journal_head_t *head = &journal->head;
    *head = *stored;
    if (!head->id) {
        randombytes_buf(&head->id, sizeof head->id);
        head->id = (head->id & INT64_MAX) | 1;
        head->kept_from = time(NULL);
        head->last_serial = serial_of_time(head->kept_from) - 1;
    }
    journal->recent_after = journal->published = journal->saved = head->last_serial;
}

/* The file has been lost, or is that of a worker that held it when this one started. */
static void take_over(journal_t *journal, const journal_head_t *stored)
{
    journal_head_t *head = &journal->head;
    head->kept_from = MAX(head->kept_from, time_of_serial(journal->recent_after) + 1);
    if (!stored->began)
        return;
    int64_t watched_from = MAX(head->kept_from, head->began);
    if (stored->complete_until < watched_from)
        add_gap(journal, stored->complete_until, watched_from, "no worker was running");
    head->kept_from = MIN(head->kept_from, stored->kept_from);
}

void journal_open(journal_t *journal, const journal_head_t *stored)
{
    for (size_t i = 0; i < journal->recent.count; i++)
        journal->store.put_event(journal->store.arg, journal->recent.items[i]);
    if (!journal->head.id)
        start(journal, stored);
    else if (journal->head.id != stored->id)
        take_over(journal, stored);
    put_head(journal);
}

/* Removes the first events, of which the last may live on as `replacement`. */
static void drop(journal_t *journal, size_t count, const event_t *replacement)
{
    events_t former = journal->recent;
    journal->recent = (events_t){0};
    if (replacement)
        events_add(&journal->recent, replacement);
    else
        journal->recent_after = former.items[count - 1]->serial;
    for (size_t i = count; i < former.count; i++)
        events_add(&journal->recent, former.items[i]);
    events_clear(&former);
}

static void give_up_unsaved(journal_t *journal)
{
    const event_t *last = journal->recent.items[UNSAVED_MAX / 2];
    event_text_t text;
    event_t gap = event_of_gap(&text, time_of_serial(journal->recent_after),
                               time_of_serial(last->serial), "data_dir could not be written");
    gap.serial = last->serial;
    gap.complete_until = last->complete_until;
    event_identify(&gap, journal->settings->worker.server, gap.serial);
    drop(journal, UNSAVED_MAX / 2 + 1, &gap);
}

static void trim(journal_t *journal)
{
    size_t saved = events_after(&journal->recent, journal->saved);
    if (saved > RECENT)
        drop(journal, saved - RECENT / 2, NULL);
    else if (events_after(&journal->recent, journal->published) > UNSAVED_MAX)
        give_up_unsaved(journal);
}

void journal_publish(journal_t *journal, int64_t serial, bool is_saved, nanos_t now)
{
    journal->published = MAX(journal->published, serial);
    if (is_saved)
        journal->saved = MAX(journal->saved, serial);
    trim(journal);
    waitlist_wake(&journal->waitlist, STATUS_OK, "", now);
}

static void note_state(journal_t *journal, bool is_down, const char *note)
{
    event_t event = {.type = is_down ? EVENT_SERVER_DOWN : EVENT_SERVER_UP,
                     .time = time(NULL),
                     .note = bytes_of(note)};
    journal_add(journal, event, event.time);
    journal->head.is_down = is_down;
    put_head(journal);
}

void journal_note_outage(journal_t *journal, const char *reason)
{
    if (!journal->head.is_down)
        note_state(journal, true, reason);
}

void journal_note_list(journal_t *journal, nanos_t longest_pause, nanos_t now)
{
    journal_head_t *head = &journal->head;
    int64_t wall = time(NULL);
    bool was_down = head->is_down;
    if (was_down)
        note_state(journal, false, "");
    if (!head->began) {
        head->began = head->complete_until = wall;
        put_head(journal);
    } else if (journal->listed_at == LONG_AGO) {
        add_gap(journal, head->complete_until, wall, "the worker was not running");
    } else if (was_down || now > journal->listed_at + longest_pause) {
        add_gap(journal, head->complete_until, wall, "burp was not answering");
    }
    journal->listed_at = now;
    if (journal->unconfirmed_at == NEVER) {
        journal->unconfirmed_at = now;
        journal->unconfirmed_time = wall;
    }
}

nanos_t journal_unconfirmed_list(const journal_t *journal)
{
    return journal->unconfirmed_at;
}

void journal_confirm_list(journal_t *journal, nanos_t now)
{
    journal_head_t *head = &journal->head;
    journal->unconfirmed_at = NEVER;
    head->complete_until = journal->unconfirmed_time;
    nanos_t keep = journal->settings->worker.keep_events;
    if (now < journal->head_put_at + MIN(HEAD_PERIOD, keep))
        return;
    journal->head_put_at = now;
    int64_t expired = head->complete_until - keep / SECONDS(1);
    head->kept_from = MAX(head->kept_from, MIN(expired, head->kept_from + EXPIRY_STEP));
    put_head(journal);
}

const journal_head_t *journal_head(const journal_t *journal)
{
    return &journal->head;
}

cursor_t journal_published(const journal_t *journal)
{
    const events_t *recent = &journal->recent;
    size_t next = events_after(recent, journal->published);
    return (cursor_t){journal->head.id, journal->published,
                      next < recent->count ? recent->items[next]->complete_until
                                           : journal->head.complete_until};
}

const events_t *journal_recent(const journal_t *journal, int64_t *serial)
{
    *serial = journal->recent_after;
    return &journal->recent;
}

void journal_await(journal_t *journal, wakeup_t *wakeup)
{
    waitlist_join(&journal->waitlist, wakeup);
}
