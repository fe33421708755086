/* The server's events, in the order in which they were noticed, and the times that nobody watched.
 *
 * Only the latest events are in memory. The journal hands each to its store, and publishes it once
 * the store has written it, or has failed to. It touches no file itself. */
#pragma once

#include "conf/settings.h"
#include "worker/common/waitlist.h"
#include "worker/journal/cursor.h"
#include "worker/journal/event.h"

typedef struct journal journal_t;

/* What is stored beside the events. The times are Unix times. */
typedef struct {
    int64_t id;             /* random, and 0 for no journal */
    int64_t began;          /* when burp first listed its clients, or 0 */
    int64_t kept_from;      /* earlier events have been deleted */
    int64_t complete_until; /* all that happened before has been noticed; 0 until `began` */
    int64_t last_serial;
    bool is_down; /* server_down has come, and server_up has not */
} journal_head_t;

/* It must write these in order, and must not write one after it has dropped an earlier one. */
typedef struct {
    void (*put_event)(void *arg, const event_t *event);
    void (*put_head)(void *arg, const journal_head_t *head);
    void *arg;
} journal_store_t;

journal_t *journal_new(const settings_t *settings, journal_store_t store);

/* It puts the head a last time. */
void journal_destroy(journal_t **journal);

/* The store has been opened, and holds this head. The first time, the journal goes on from there.
 * Later, it puts again whatever the store may lack. Call this before the rest. */
void journal_open(journal_t *journal, const journal_head_t *stored);

/* The store has written the events up to this one, or has dropped them. */
void journal_publish(journal_t *journal, int64_t serial, bool is_saved, nanos_t now);

/* Copies the event. `occurrence` is for event_identify. */
void journal_add(journal_t *journal, event_t event, int64_t occurrence);

/* burp has listed its clients. If it has not done so for `longest_pause`, there was a gap. */
void journal_note_list(journal_t *journal, nanos_t longest_pause, nanos_t now);
void journal_note_outage(journal_t *journal, const char *reason);

/* The time of a list whose consequences may not all have been added yet, or NEVER. */
nanos_t journal_unconfirmed_list(const journal_t *journal);

/* They have been. */
void journal_confirm_list(journal_t *journal, nanos_t now);

/* For readers. */

const journal_head_t *journal_head(const journal_t *journal);

/* The cursor of a reader that has had every event that may be given out. */
cursor_t journal_published(const journal_t *journal);

/* The events in memory, which are all those after *serial. They last until the next event. */
const events_t *journal_recent(const journal_t *journal, int64_t *serial);

/* Wakes it when more events have been published. */
void journal_await(journal_t *journal, wakeup_t *wakeup);
