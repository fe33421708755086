/* The backups that finished in a period and that burp still has, as events. They come from the
 * inventory, client by client, so they make up for a journal that doesn't reach back so far. */
#pragma once

#include "worker/inventory/inventory.h"

/* All zeroes is over. */
typedef struct {
    int64_t since, until;
    char *last; /* the name of the last client that is done, or NULL */
    bool is_open;
} recap_t;

void recap_clear(recap_t *recap);

/* Adds the events of the next client that the filter allows, or closes the recap. Returns false if
 * the inventory has to be awaited first. */
MUST_CHECK bool recap_step(recap_t *recap, inventory_t *inventory, const event_filter_t *filter,
                           const char *server, events_t *events);
