/* What `choose` and `restore` share. */
#pragma once

#include "worker/methods/methods.h"

/* The paths that were sent ahead under the ticket, if there is one, and these. Without a selection,
 * the request has failed. */
MUST_CHECK selection_t *choose_paths(request_t *request, bytes_t ticket, const json_t *paths,
                                     nanos_t now);
