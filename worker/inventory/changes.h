/* What has to be written to the store, in order. A list of changes owns all that it holds, so it
 * can be handed to another thread. */
#pragma once

#include "base/runtime/blob.h"
#include "worker/journal/journal.h"

typedef enum { RESUMED_UNKNOWN, RESUMED_NO, RESUMED_YES } resumed_t;

typedef struct {
    enum {
        PUT_BACKUP,
        DROP_BACKUP,
        PUT_ANNOUNCED, /* from here on, they are for journal.db */
        DROP_ANNOUNCED,
        PUT_FAILURE, /* from here on, they are urgent */
        DROP_FAILURE,
        PUT_EVENT,
        PUT_HEAD,
    } kind;
    char *burp_client;
    backup_key_t key;

    /* For PUT_BACKUP. */
    figures_t figures;
    resumed_t resumed;
    char *counters; /* NULL leaves those that are stored */

    /* For PUT_FAILURE. */
    backup_key_t anchor;
    bool mended;
    char *cause;
    blob_t *log; /* NULL leaves the one that is stored */

    char *announced;
    event_t *event;
    journal_head_t head;
} change_t;

typedef struct {
    change_t *items;
    size_t count;
    bool is_urgent;
} changes_t;

/* Takes what the change points to, except for `burp_client`, which it copies into it. */
void changes_add(changes_t *changes, bytes_t burp_client, change_t change);
void changes_clear(changes_t *changes);

static inline bool change_is_for_journal(const change_t *change)
{
    return change->kind >= PUT_ANNOUNCED;
}
