/* One event, as the journal keeps it and as `events` prints it. */
#pragma once

#include "proto/event_type.h"
#include "worker/burp/backup_stats.h"
#include "worker/burp/reply.h"

enum { EVENT_ID_SIZE = 16 };

typedef struct {
    /* The journal sets these two. A serial is the time of noticing in microseconds since 1970, and
     * is raised where needed, so that each is above the one before. */
    int64_t serial;
    int64_t complete_until; /* whatever happened before this time has a lower serial */

    unsigned char id[EVENT_ID_SIZE];
    event_type_t type;
    int64_t time;
    backup_key_t backup;
    bytes_t burp_client; /* empty if it is about the server */
    bytes_t note;
    bytes_t details; /* the members that only its type has, as JSON, each after a comma */
} event_t;

/* One allocation, which holds the bytes too. Free it. */
MUST_CHECK event_t *event_copy(const event_t *event);

/* Sets the id from the server, client, type and backup. `occurrence` tells apart the events that
 * share those. Choose it so that another worker would choose the same. */
void event_identify(event_t *event, const char *server, int64_t occurrence);

/* Room for the text of the events below. */
typedef struct {
    char note[128], details[192];
} event_text_t;

event_t event_of_backup(event_text_t *text, bytes_t burp_client, backup_key_t backup, int64_t ended,
                        const figures_t *figures);
event_t event_of_gap(event_text_t *text, int64_t since, int64_t until, const char *reason);

/* Prints its members, without braces. */
void event_print(FILE *out, const event_t *event, const char *server);

/* Which events a reader wants. */
typedef struct {
    unsigned types;      /* as event_types_parse gives them */
    bytes_t burp_client; /* or empty */
} event_filter_t;

/* A gap passes any filter, unless it is another client's. */
bool event_passes(const event_t *event, const event_filter_t *filter);

/* Events in order of serial. All zeroes is empty. */
typedef struct {
    event_t **items;
    size_t count;
} events_t;

/* Adds a copy. */
void events_add(events_t *events, const event_t *event);
void events_clear(events_t *events);

/* The place of the first event whose serial is higher, or else their count. */
size_t events_after(const events_t *events, int64_t serial);

static inline int64_t serial_of_time(int64_t time)
{
    return time * 1000000;
}

static inline int64_t time_of_serial(int64_t serial)
{
    return serial / 1000000;
}
