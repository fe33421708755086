#include "tests/sim/fakes.h"

#include <assert.h>

#include "base/runtime/alloc.h"

struct fake_monitors fake_monitors = TAILQ_HEAD_INITIALIZER(fake_monitors);
void (*fake_on_ask)(monitor_t *monitor);

monitor_t *monitor_start(loop_t *loop, const settings_t *settings, int shim,
                         monitor_handler_fn *handler, void *arg, problem_t *problem)
{
    monitor_t *monitor = NEW(monitor_t);
    *monitor = (monitor_t){handler, arg};
    TAILQ_INSERT_TAIL(&fake_monitors, monitor, in_all);
    return monitor;
}

void monitor_ask(monitor_t *monitor, bytes_t query)
{
    assert(monitor->state == FAKE_IDLE && !bytes_hold(query, '\n'));
    monitor->state = FAKE_ASKED;
    free(monitor->query);
    monitor->query = must_copy(query);
    if (fake_on_ask)
        fake_on_ask(monitor);
}

void monitor_kill(monitor_t *monitor)
{
    monitor->state = FAKE_KILLED;
}

void monitor_abandon(monitor_t **monitor)
{
    if (!*monitor)
        return;
    TAILQ_REMOVE(&fake_monitors, *monitor, in_all);
    free((*monitor)->query);
    free((*monitor)->model);
    free(*monitor);
    *monitor = NULL;
}

bool monitor_reap(monitor_t **monitor)
{
    assert((*monitor)->state == FAKE_KILLED);
    monitor_abandon(monitor);
    return true;
}

const char *monitor_last_error(const monitor_t *monitor)
{
    return "it was made to fail";
}

const versions_t *monitor_versions(const monitor_t *monitor)
{
    static const versions_t versions = {"3.1.4", "3.1.4"};
    return &versions;
}

bool monitor_has_shim(const monitor_t *monitor)
{
    return true;
}

void fake_emit(monitor_t *monitor, monitor_event_t event, bytes_t part, nanos_t now)
{
    assert(monitor->state != FAKE_KILLED);
    if (event == MONITOR_GREETED)
        monitor->state = FAKE_WARMING;
    else if (event == MONITOR_READY || event == MONITOR_ENDED)
        monitor->state = FAKE_IDLE;
    else if (event == MONITOR_BEGAN)
        monitor->state = FAKE_BEGUN;
    monitor->handler(monitor->arg, event, part, now);
}

struct thread {
    TAILQ_HEAD(, task) queued;
};

thread_t *thread_new(loop_t *loop)
{
    thread_t *thread = NEW(thread_t);
    TAILQ_INIT(&thread->queued);
    return thread;
}

void thread_submit(thread_t *thread, task_t *task)
{
    TAILQ_INSERT_TAIL(&thread->queued, task, in_queue);
}

bool fake_thread_step(thread_t *thread, nanos_t now)
{
    task_t *task = TAILQ_FIRST(&thread->queued);
    if (!task)
        return false;
    TAILQ_REMOVE(&thread->queued, task, in_queue);
    if (!task->cancelled)
        task->run(task);
    task->finish(task, now);
    return true;
}

void thread_destroy(thread_t **thread_p)
{
    while (fake_thread_step(*thread_p, 0))
        ;
    free(*thread_p);
    *thread_p = NULL;
}
