/* Decides whether the broker welcomes a connection, from its first message and its key. */
#pragma once

#include "broker/connection.h"

/* Returns STATUS_OK, or the status for the `bye`. `grant` is NULL if the key has been revoked, and
 * `connected` is how many connections the broker has already. */
MUST_CHECK status_t hello_check(const settings_t *settings, size_t connected, const grant_t *grant,
                                const incoming_t *incoming, problem_t *problem);
