/* Brings saved indexes back into memory for the lookups that wait for them, one at a time. */
#pragma once

#include "worker/cache/indexer.h"

typedef struct index_loader index_loader_t;

index_loader_t *index_loader_new(context_t *context, lru_t *lru, indexer_t *indexer,
                                 saved_indexes_t *saved);
void index_loader_destroy(index_loader_t **loader);

/* The saved index for the query's client and backup number, if it is worth waiting for. Or NULL. */
const saved_index_t *index_loader_find(index_loader_t *loader, const query_t *query);

/* Wakes `wakeup`, perhaps at once, when the indexer has that index or the attempt is over. The
 * status is always ok, since burp can be asked instead. */
void index_loader_await(index_loader_t *loader, const query_t *query, wakeup_t *wakeup,
                        nanos_t now);
