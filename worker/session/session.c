#include "worker/session/session.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

enum {
    WORK_BYTES = 256 * 1024, /* what session_work sends before the loop gets a turn */
    TURN_COST = 512,         /* each turn counts as this much more */
};

struct session {
    callers_t callers;
    zhashx_t *by_id;
    const handler_t *const *handlers;
    const struct backend *backend;
    blob_t *buffer;
};

session_t *session_new(context_t *context, const handler_t *const *handlers,
                       const struct backend *backend, transport_t transport)
{
    session_t *session = NEW(session_t);
    *session = (session_t){{context, transport}, table_by_number(), handlers, backend, blob_new()};
    TAILQ_INIT(&session->callers.awake);
    return session;
}

static void close_caller(session_t *session, caller_t *caller)
{
    TAILQ_FOREACH_SAFE(request, &caller->requests, in_caller)
        request_drop(request);
    zhashx_delete(session->by_id, &caller->id);
    caller_destroy(&caller);
}

void session_reset(session_t *session)
{
    zlistx_t *callers = must(zhashx_values(session->by_id));
    for (caller_t *caller; (caller = zlistx_detach(callers, NULL));)
        close_caller(session, caller);
    zlistx_destroy(&callers);
}

void session_destroy(session_t **session)
{
    if (!*session)
        return;
    session_reset(*session);
    zhashx_destroy(&(*session)->by_id);
    blob_release(&(*session)->buffer);
    free(*session);
    *session = NULL;
}

/* Background requests may fill half. The last quarter is for callers who have asked for little. */
static bool check_queue(const caller_t *caller, const message_t *message, problem_t *problem)
{
    const context_t *context = caller->all->context;
    size_t most = (size_t)context->settings->worker.max_queue;
    size_t quarters = message_is_background(message)      ? 2
                      : caller->request_bytes > most / 16 ? 3
                                                          : 4;
    return context->request_bytes < most / 4 * quarters ||
           FAIL(problem, "waiting requests fill the worker's max_queue of %zu bytes", most);
}

static void take_request(session_t *session, caller_t *caller, const message_t *message,
                         nanos_t now)
{
    const method_t *method = method_of(message);
    bool is_query = message->type == MESSAGE_QUERY;
    query_t query;
    problem_t problem;
    if (!method)
        request_refuse(caller, message->id, STATUS_UNSUPPORTED,
                       "the worker does not know this method. Upgrade it");
    else if (!method_check_shape(method, message, &problem) ||
             (is_query && !query_parse(&query, message->query, &problem)))
        request_refuse(caller, message->id, STATUS_BAD_QUERY, problem.text);
    else if (!check_queue(caller, message, &problem))
        request_refuse(caller, message->id, STATUS_BUSY, problem.text);
    else
        request_start(request_new(caller, session->handlers[method->id], session->backend, message,
                                  is_query ? &query : NULL, now),
                      now);
}

static request_t *find_request(const caller_t *caller, uint64_t id)
{
    request_t *request;
    TAILQ_FOREACH(request, &caller->requests, in_caller)
        if (request->id == id)
            break;
    return request;
}

void session_receive(session_t *session, const message_t *message, nanos_t now)
{
    message_type_t type = message->type;
    caller_t *caller = zhashx_lookup(session->by_id, &message->caller);
    if (type == MESSAGE_QUERY || type == MESSAGE_VERSIONS || type == MESSAGE_CALL) {
        if (!caller) {
            caller = caller_new(&session->callers, message->caller);
            zhashx_insert(session->by_id, &caller->id, caller);
        }
        take_request(session, caller, message, now);
        return;
    }
    if (!caller)
        return;
    request_t *request = message->id ? find_request(caller, message->id) : NULL;
    if (type == MESSAGE_GONE)
        close_caller(session, caller);
    else if (type == MESSAGE_CANCEL && request)
        request_drop(request);
    else if (type == MESSAGE_CREDIT && request)
        request_credit(request, message->bytes, now);
    else if (type == MESSAGE_CREDIT && !message->id)
        caller_credit(caller, message->bytes);
}

/* Starts one held request that the caller now has room for, if there is one. */
static bool release_held(caller_t *caller, nanos_t now)
{
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        request_t *request = TAILQ_FIRST(&caller->backlogs[group].held);
        if (request && caller_has_room(caller, group)) {
            request_start(request, now);
            return true;
        }
    }
    return false;
}

/* Sends a chunk of one reply, if there is one that may go. The groups take turns. */
static bool send_next(session_t *session, caller_t *caller, nanos_t now)
{
    size_t window = caller_window(caller);
    for (size_t i = 0; window && i < GROUP_COUNT; i++) {
        caller->turn = (caller->turn + 1) % GROUP_COUNT;
        request_t *request = TAILQ_FIRST(&caller->backlogs[caller->turn].sending);
        if (request) {
            request_send(request, window, session->buffer, now);
            return true;
        }
    }
    return false;
}

bool session_work(session_t *session, nanos_t now)
{
    const transport_t *transport = &session->callers.transport;
    bool any_released = false;
    for (size_t work = 0;
         !TAILQ_EMPTY(&session->callers.awake) && transport->has_room(transport->arg);
         work += TURN_COST + session->buffer->size) {
        if (work >= WORK_BYTES)
            return true;
        caller_t *caller = callers_next(&session->callers);
        session->buffer->size = 0;
        bool released = release_held(caller, now);
        if (send_next(session, caller, now) || released)
            caller_wake(caller);
        any_released |= released;
    }
    return any_released;
}
