/* The servers in the broker's status. */
#pragma once

#include "client/cli/answer.h"

#define FLEET_IS_EMPTY \
    "the broker knows no server for this key. Start a worker, or set the broker's pool above 0"

/* Whether --server, whose value is `only`, selects this entry of the status. NULL selects all. */
static inline bool fleet_includes(const json_t *server, const char *only)
{
    return !only || strcmp(json_text(server, "name"), only) == 0;
}
