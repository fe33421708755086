/* The options that choose clients: --only, --client, --label and --exclude. */
#pragma once

#include "base/runtime/json.h"
#include "client/cli/options.h"

typedef struct {
    option_t option;
    char *text; /* a label, or a shell pattern for CLIENT or SERVER/CLIENT */
    bool has_matched;
} filter_t;

/* {0} selects every client. */
typedef struct {
    filter_t *items;
    size_t count;
} filters_t;

MUST_CHECK filters_t filters_read(const options_t *options);
void filters_clear(filters_t *filters);

/* Whether they select the client, and notes which of them match it. `labels` is a JSON array, or
 * NULL. */
bool filters_select(const filters_t *filters, const char *server, const char *client,
                    const json_t *labels);

/* Names on standard error each one that has matched no client, and so may be misspelt. */
void filters_warn_of_unmatched(const filters_t *filters);
