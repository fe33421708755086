/* Paths that callers have sent ahead, because all that they want would not fit into one request. */
#pragma once

#include "worker/common/context.h"
#include "worker/restore/selection.h"

typedef struct choices choices_t;

typedef struct {
    char text[33];
} ticket_t;

choices_t *choices_new(context_t *context);
void choices_destroy(choices_t **choices);

/* Takes the selection, and keeps it for a minute. False if all that are kept would then need more
 * than an eighth of max_held. */
MUST_CHECK bool choices_put(choices_t *choices, selection_t *selection, ticket_t *ticket,
                            nanos_t now);

/* Hands it back, once. NULL if it has expired. */
MUST_CHECK selection_t *choices_take(choices_t *choices, bytes_t ticket);
