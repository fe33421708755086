/* The requests that come through one broker: takes them in, and sends their replies.
 *
 * Nothing is sent or produced until session_work, which serves the callers in turn for as long as
 * the link has room. A session touches no socket and reads no clock. */
#pragma once

#include "worker/session/request.h"

typedef struct session session_t;

/* `handlers` is indexed by method_id_t. Requests carry `backend` to them. */
session_t *session_new(context_t *context, const handler_t *const *handlers,
                       const struct backend *backend, transport_t transport);
void session_destroy(session_t **session);

/* Takes a request, `cancel`, `credit` or `gone`, and ignores any other message. */
void session_receive(session_t *session, const message_t *message, nanos_t now);

/* Does a bounded amount of work. Returns whether there is more to do at once: a further call, or
 * service_dispatch for the held requests that it has started. */
bool session_work(session_t *session, nanos_t now);

/* The link is lost: drops every caller and request without a word. */
void session_reset(session_t *session);
