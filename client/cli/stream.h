/* Prints a stream as it arrives. */
#pragma once

#include "client/cli/target.h"

/* Prints one chunk. Returns false if it can't be understood. */
typedef bool chunk_fn(void *arg, bytes_t chunk);

/* Gives each chunk of stream `id` to `print`, and flushes standard output after it. It stops early
 * if nobody reads standard output any more. Returns the exit code, having reported any failure. */
MUST_CHECK exit_code_t stream_print(const target_t *target, uint64_t id, chunk_fn *print,
                                    void *arg);
