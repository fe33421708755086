/* The paths that a caller has chosen, and the entries of the backup at or below them. */
#pragma once

#include "base/problem.h"
#include "base/runtime/table.h"
#include "worker/cache/file_record.h"

/* A size from burp is cut to this, which is above any limit, so that a sum can be checked. */
#define ITEM_SIZE_MAX ((int64_t)1 << 52)

typedef enum {
    ITEM_SOUND,
    ITEM_DOUBTED, /* it came with another size than burp lists */
    ITEM_CHANGED, /* the same, but that is what burp stored */
    ITEM_SKIPPED, /* this and the next stay out of the archive */
    ITEM_FAILED,
} item_outcome_t;

/* One entry. Its strings are stored behind it. */
typedef struct item {
    const char *path; /* as the catalog has paths */
    const char *name; /* in the archive and the staging directory: the path without its root */
    const char *link;
    const struct item *original; /* for a hard link: an earlier item, which has the contents */
    int64_t mode, uid, gid, mtime, rdev;
    int64_t size; /* as burp lists it. -1 for contents that it lists no size for */

    int64_t staged_size; /* of the contents that burp has restored, or -1 */
    bool has_vss_headers;
    item_outcome_t outcome;
    const char *reason; /* for any outcome but ITEM_SOUND. It is static */
} item_t;

typedef struct {
    char **paths; /* as the catalog has paths */
    size_t path_count;
    bytes_t top;      /* the deepest path that all of them are within */
    zhashx_t *wanted; /* the paths, each with whether an entry has been found for it */

    item_t **items;
    size_t count;
    size_t memory; /* that the paths and the items take */
} selection_t;

selection_t *selection_new(void);
void selection_destroy(selection_t **selection);

/* Takes a path as a user types it. All must come before the first entry. */
void selection_choose(selection_t *selection, bytes_t typed);

/* Keeps the entry if it has been chosen, and then returns true. Its name is its whole path. */
bool selection_offer(selection_t *selection, const record_t *entry);
void selection_drop_items(selection_t *selection);

/* After the last entry: puts the items in burp's order, and ties hard links together. Returns a
 * chosen path that the backup lacks, or NULL. */
MUST_CHECK const char *selection_complete(selection_t *selection);

/* The rest is for a complete selection. */

/* The place of the first item whose name does not precede this one. */
size_t selection_place(const selection_t *selection, bytes_t name);
item_t *selection_find(const selection_t *selection, bytes_t name);

/* Whether the item is a file whose contents burp must restore. */
bool item_has_contents(const item_t *item);

/* The same, or a FIFO or block device: with read_fifo or read_blockdev, burp has stored what it
 * read from that, and lists it as what it was. */
bool item_may_have_contents(const item_t *item);

static inline void item_judge(item_t *item, item_outcome_t outcome, const char *reason)
{
    item->outcome = outcome;
    item->reason = reason;
}

static inline bool item_is_archived(const item_t *item)
{
    return item->outcome < ITEM_SKIPPED;
}

#define SELECTION_FOREACH(item, selection)                                   \
    for (item_t **item##_at = (selection)->items, *(item);                   \
         item##_at && item##_at < (selection)->items + (selection)->count && \
         ((item) = *item##_at);                                              \
         item##_at++)
