/* Turns the host name in an endpoint into an address, on a thread of its own.
 *
 * libzmq would look the name up on its one I/O thread, and hold up every other connection. */
#pragma once

#include "base/macros.h"
#include "base/value.h"

typedef struct resolver resolver_t;

/* Whether the endpoint's host is a name rather than an address. */
bool resolver_is_needed(const char *endpoint);

/* Waits for the lookup. Replaces the name by its IPv4 address, or by its IPv6 address if it has no
 * other that this host has a route to. On failure the endpoint stays as it was. */
bool resolver_rewrite(char endpoint[static ENDPOINT_SIZE], problem_t *problem);

/* Starts the same without waiting. NULL if there is no memory or no thread. */
MUST_CHECK resolver_t *resolver_new(const char *endpoint);

/* It doesn't wait either: a lookup that is running ends by itself. */
void resolver_destroy(resolver_t **resolver);

bool resolver_is_done(const resolver_t *resolver);

/* Once it is done: the endpoint with an address. Or else NULL, and the reason. */
const char *resolver_result(const resolver_t *resolver, problem_t *problem);
