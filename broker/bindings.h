/* The addresses that the broker's socket listens on. One that this host doesn't have yet, such as a
 * VPN's, is tried again until it comes up. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"

typedef struct bindings bindings_t;

/* Binds the socket to each of the comma-separated `endpoints`. Fails if waiting won't help. */
MUST_CHECK bindings_t *bindings_new(void *socket, const char *endpoints, problem_t *problem);
void bindings_destroy(bindings_t **bindings);

void bindings_tick(bindings_t *bindings, nanos_t now);

/* Where the broker's own programs reach it: the first address that is bound, in numbers. If none
 * is yet, this binds a free port of loopback for them. */
const char *bindings_own_endpoint(bindings_t *bindings);
