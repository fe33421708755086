/* The event loop's side of the store: it runs each operation on the disk's thread, in order.
 *
 * While the store can't be written, changes are dropped, and it is opened again every few seconds.
 * The inventory in memory goes on working, and makes up for what was dropped. */
#pragma once

#include "worker/common/context.h"
#include "worker/inventory/store.h"

typedef struct disk disk_t;

typedef struct {
    /* The store has been opened for the first time, or can be written again. */
    void (*opened)(void *arg, records_t *records, nanos_t now);

    /* A PUT_FAILURE is on the disk, or has been dropped. */
    void (*written)(void *arg, const change_t *change, bool ok, nanos_t now);

    /* So are the events up to this serial. */
    void (*published)(void *arg, int64_t serial, bool ok, nanos_t now);
    void *arg;
} disk_handlers_t;

disk_t *disk_new(context_t *context, disk_handlers_t handlers);

/* The thread must be gone. It writes the changes that are left. */
void disk_destroy(disk_t **disk);

/* Where to add changes. The pointer stays valid. */
changes_t *disk_changes(disk_t *disk);

/* Starts what is due. A failure or an event is written at once, and the rest within a second. */
void disk_dispatch(disk_t *disk, nanos_t now);

bool disk_is_writable(const disk_t *disk);

/* Why it is not, or NULL. It is printable. */
const char *disk_problem(const disk_t *disk);

/* `texts` has one for each key, or NULL where the store has none. The handler may take them. */
typedef void disk_read_fn(void *arg, char **texts, nanos_t now);
typedef struct disk_read disk_read_t;

/* *handle is set to the read, and back to NULL when that is over. */
void disk_read(disk_t *disk, stored_t what, bytes_t burp_client, const backup_key_t *keys,
               size_t count, disk_read_fn *done, void *arg, disk_read_t **handle);

/* The handler may take the page's events. Without `ok`, some are missing. */
typedef void disk_page_fn(void *arg, event_page_t *page, bool ok, nanos_t now);

/* As disk_read. It copies the page, which has no events yet. */
void disk_read_events(disk_t *disk, const event_page_t *page, disk_page_fn *done, void *arg,
                      disk_read_t **handle);

/* *handle may be NULL. */
void disk_read_cancel(disk_read_t **handle);
