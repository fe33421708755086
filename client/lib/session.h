/* Carries calls to the brokers and back: windows, credit, deadlines and failover.
 *
 * A call is on exactly one list: waiting for a broker, sent to one, or in the inbox. Nothing
 * happens between calls to session_work, since the library has no thread of its own. */
#pragma once

#include "client/lib/call.h"
#include "proto/credentials.h"

typedef struct session session_t;

/* Adds its sockets to `epoll`, which is then readable when there may be work. NULL on failure. */
MUST_CHECK session_t *session_new(const credentials_t *credentials, int epoll);
void session_destroy(session_t **session_p);

/* After fork, the sockets belong to the parent. From now on they are left alone, and calls fail. */
void session_disown(session_t *session);

/* Takes the call. Follow it with session_work before waiting. */
void session_add(session_t *session, call_t *call, nanos_t now);
void session_cancel(session_t *session, uint64_t id);

/* Does all that can be done now, and returns when it is next needed. */
nanos_t session_work(session_t *session, nanos_t now);

/* Whether session_take has something to give. */
bool session_has_replies(const session_t *session);
bool session_has_pending(const session_t *session);

/* The stream with this id, unless its end has been taken. */
call_t *session_find_stream(const session_t *session, uint64_t id);

/* As inbox_take. Taking a chunk sends credit for it, so follow that with session_work. */
call_t *session_take(session_t *session, call_t *call, nanos_t now);
