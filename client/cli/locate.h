/* Finds the server that has a client, for a user who has named none. */
#pragma once

#include "base/value.h"
#include "client/cli/output.h"

/* If the key may ask only one server, that is the answer, and burp is not asked. The server named
 * `default` comes before the others, since programs written for 0.1.0 count on reaching it.
 * Otherwise exactly one of the servers that answer must have the client. It changes the handle's
 * server. */
MUST_CHECK bool locate_client(burpmq_t *mq, const char *client, char server[NAME_SIZE],
                              failure_t *failure);
