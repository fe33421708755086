#include "worker/session/caller.h"

#include "base/runtime/alloc.h"
#include "worker/common/held.h"

enum {
    SHARED_WINDOWS = 16, /* the callers of a link share this many times max_unread */
    BACKLOG_SHARE = 16,  /* one part in this of max_held, so that a stalled reader can't fill it */
};

caller_t *caller_new(callers_t *all, uint64_t id)
{
    caller_t *caller = NEW(caller_t);
    caller->id = id;
    caller->all = all;
    TAILQ_INIT(&caller->requests);
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        TAILQ_INIT(&caller->backlogs[group].sending);
        TAILQ_INIT(&caller->backlogs[group].held);
    }
    return caller;
}

static uint64_t borrowed_by(const caller_t *caller)
{
    return caller->unacked - MIN(caller->unacked, CREDIT_STEP);
}

static void set_unacked(caller_t *caller, uint64_t unacked)
{
    caller->all->borrowed -= borrowed_by(caller);
    caller->unacked = unacked;
    caller->all->borrowed += borrowed_by(caller);
}

void caller_destroy(caller_t **caller)
{
    if ((*caller)->is_awake)
        TAILQ_REMOVE(&(*caller)->all->awake, *caller, in_awake);
    set_unacked(*caller, 0);
    free(*caller);
    *caller = NULL;
}

void caller_wake(caller_t *caller)
{
    if (!caller->is_awake)
        TAILQ_INSERT_TAIL(&caller->all->awake, caller, in_awake);
    caller->is_awake = true;
}

caller_t *callers_next(callers_t *all)
{
    caller_t *caller = TAILQ_FIRST(&all->awake);
    if (caller) {
        TAILQ_REMOVE(&all->awake, caller, in_awake);
        caller->is_awake = false;
    }
    return caller;
}

void caller_send(caller_t *caller, const message_t *message)
{
    set_unacked(caller, caller->unacked + message->payload.size);
    caller->all->transport.send(caller->all->transport.arg, message);
}

void caller_credit(caller_t *caller, uint64_t bytes)
{
    set_unacked(caller, caller->unacked - MIN(caller->unacked, bytes));
    caller_wake(caller);
}

/* A caller without a window has at least CREDIT_STEP bytes to read, so credit is sure to come. */
size_t caller_window(const caller_t *caller)
{
    uint64_t max_unread = (uint64_t)caller->all->context->settings->worker.max_unread;
    uint64_t shared = SHARED_WINDOWS * max_unread;
    uint64_t others = caller->all->borrowed - borrowed_by(caller);
    uint64_t most = MIN(max_unread, CREDIT_STEP + shared - MIN(shared, others));
    return (size_t)(most - MIN(most, caller->unacked));
}

size_t caller_share(const caller_t *caller)
{
    return (size_t)caller->all->context->settings->worker.max_held / BACKLOG_SHARE;
}

bool caller_has_room(const caller_t *caller, size_t group)
{
    const context_t *context = caller->all->context;
    /* Small replies are let through when max_held is full, but only one for each caller. */
    for (size_t other = 0; other < GROUP_COUNT && !held_has_room(context, 0); other++)
        if (caller->backlogs[other].count)
            return false;
    const backlog_t *backlog = &caller->backlogs[group];
    return group == GROUP_STREAM ||
           (backlog->count < BACKLOG_MAX && backlog->bytes < caller_share(caller));
}
