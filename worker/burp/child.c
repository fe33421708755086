#include "worker/burp/child.h"

#include "base/runtime/alloc.h"

/* burp marks the start of a reply before it does any work, so a child that hasn't is stuck. */
#define BEGIN_TIMEOUT MILLISECONDS(2500)

struct child {
    const settings_t *settings;
    child_id_t id;
    monitor_t *monitor;
    child_handler_fn *handler;
    void *arg;

    child_state_t state;
    nanos_t since;
    nanos_t started_at;
    nanos_t expires_at;
    bool retiring;

    struct {
        query_kind_t kind;
        nanos_t timeout;
        bool heavy;
        bool begun;
    } query; /* while it is busy */
};

static void set_state(child_t *child, child_state_t state, nanos_t now)
{
    child->state = state;
    child->since = now;
}

static void on_monitor(void *arg, monitor_event_t event, bytes_t part, nanos_t now)
{
    child_t *child = arg;
    if (event == MONITOR_GREETED && child->state == CHILD_CONNECTING) {
        set_state(child, CHILD_WARMING, now);
    } else if (event == MONITOR_READY) {
        set_state(child, CHILD_IDLE, now);
        child->expires_at = now + child->settings->burp.child_lifetime;
    } else if (event == MONITOR_BEGAN) {
        child->query.begun = true;
    }
    child->handler(child->arg, child, event, part, now);
}

child_t *child_start(context_t *context, child_id_t id, int shim, child_handler_fn *handler,
                     void *arg, nanos_t now, problem_t *problem)
{
    child_t *child = NEW(child_t);
    *child = (child_t){context->settings, id, .handler = handler, .arg = arg, .started_at = now};
    set_state(child, CHILD_CONNECTING, now);
    child->monitor =
        monitor_start(context->loop, context->settings, shim, on_monitor, child, problem);
    if (!child->monitor)
        child_destroy(&child);
    return child;
}

void child_stop(child_t *child, nanos_t now)
{
    monitor_kill(child->monitor);
    set_state(child, CHILD_STOPPING, now);
}

bool child_reap(child_t **child)
{
    if (!monitor_reap(&(*child)->monitor))
        return false;
    child_destroy(child);
    return true;
}

void child_destroy(child_t **child)
{
    if (*child)
        monitor_abandon(&(*child)->monitor);
    free(*child);
    *child = NULL;
}

void child_acquire(child_t *child, const query_t *query, bool heavy, nanos_t timeout, nanos_t now)
{
    set_state(child, CHILD_BUSY, now);
    child->query = (__typeof__(child->query)){query->kind, timeout, heavy};
    char buffer[QUERY_TEXT_SIZE];
    monitor_ask(child->monitor, query_format(query, buffer));
}

void child_release(child_t *child, nanos_t now)
{
    set_state(child, CHILD_IDLE, now);
}

void child_retire(child_t *child)
{
    child->retiring = true;
}

void child_expire(child_t *child, nanos_t now)
{
    child->expires_at = MIN(child->expires_at, now);
}

child_id_t child_id(const child_t *child)
{
    return child->id;
}

child_state_t child_state(const child_t *child)
{
    return child->state;
}

const monitor_t *child_monitor(const child_t *child)
{
    return child->monitor;
}

nanos_t child_since(const child_t *child)
{
    return child->since;
}

nanos_t child_started_at(const child_t *child)
{
    return child->started_at;
}

nanos_t child_expires_at(const child_t *child)
{
    return child->expires_at;
}

bool child_is_ready(const child_t *child)
{
    return child->state == CHILD_IDLE || child->state == CHILD_BUSY;
}

bool child_is_free(const child_t *child)
{
    return child->state == CHILD_IDLE && !child->retiring;
}

bool child_is_retiring(const child_t *child)
{
    return child->retiring;
}

bool child_is_serving(const child_t *child, nanos_t now)
{
    return child_is_ready(child) && !child->retiring && !child_is_stuck(child, now);
}

bool child_is_heavy(const child_t *child)
{
    return child->state == CHILD_BUSY && child->query.heavy;
}

bool child_is_listing_clients(const child_t *child)
{
    return child->state == CHILD_BUSY && child->query.kind == QUERY_CLIENTS;
}

bool child_is_stuck(const child_t *child, nanos_t now)
{
    return child->state == CHILD_BUSY && !child->query.begun && now >= child->since + BEGIN_TIMEOUT;
}

bool child_is_overdue(const child_t *child, nanos_t now)
{
    nanos_t timeout = child->query.timeout;
    if (!child->query.begun)
        timeout = MIN(timeout, child->settings->burp.timeout);
    return child->state == CHILD_BUSY && now >= child->since + timeout;
}
