#include "worker/inventory/changes.h"

#include "base/runtime/alloc.h"

void changes_add(changes_t *changes, bytes_t burp_client, change_t change)
{
    change.burp_client = must_copy(burp_client);
    changes->items = must_grow(changes->items, changes->count, sizeof change);
    changes->items[changes->count++] = change;
    changes->is_urgent |= change.kind >= PUT_FAILURE;
}

void changes_clear(changes_t *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        change_t *change = &changes->items[i];
        free(change->burp_client);
        free(change->counters);
        free(change->cause);
        blob_release(&change->log);
        free(change->announced);
        free(change->event);
    }
    free(changes->items);
    *changes = (changes_t){0};
}
