/* The max_held budget: the bytes that replies keep in memory while they are read from burp or sent
 * to callers. A blob counts once, however many hold it. */
#pragma once

#include "worker/common/context.h"

/* Whether this many more bytes fit. A small reply needn't ask: it is always let through. */
bool held_has_room(const context_t *context, size_t size);

/* Returns a new reference, for held_release. */
blob_t *held_acquire(context_t *context, blob_t *blob);
void held_release(context_t *context, blob_t **blob);

/* As blob_append, for a blob that is held. */
MUST_CHECK bool held_append(context_t *context, blob_t *blob, bytes_t bytes);

/* Says why a large reply is refused. */
problem_t held_explain(const context_t *context);
