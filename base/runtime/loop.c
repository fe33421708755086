#include "base/runtime/loop.h"

#include <czmq.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "base/runtime/alloc.h"

enum { BUSY_TICK_MS = 20, IDLE_TICK_MS = 100 };

struct loop {
    zloop_t *zloop;
    int signals;
    timers_t *timers;
    int timer;        /* a timerfd, which wakes the loop for them */
    nanos_t wakes_at; /* what the timerfd is set to */
    bool stopped;
    alarm_t next_tick;
    loop_tick_fn *tick;
    loop_signal_fn *signalled;
    void *arg;
    loop_work_fn *work; /* or NULL */
    void *work_arg;
};

struct watch {
    loop_t *loop;
    zmq_pollitem_t item;
    loop_event_fn *ready;
    void *arg;
};

loop_t *loop_new(void)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, children could not be waited for */

    loop_t *loop = NEW(loop_t);
    loop->zloop = must(zloop_new());
    loop->signals = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    loop->timers = timers_new();
    loop->timer = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    return loop;
}

void loop_destroy(loop_t **loop)
{
    if (!*loop)
        return;
    zloop_destroy(&(*loop)->zloop);
    timers_destroy(&(*loop)->timers);
    close((*loop)->signals);
    close((*loop)->timer);
    free(*loop);
    *loop = NULL;
}

timers_t *loop_timers(loop_t *loop)
{
    return loop->timers;
}

void loop_set_work(loop_t *loop, loop_work_fn *work, void *arg)
{
    loop->work = work;
    loop->work_arg = arg;
}

/* Waking too early does no harm, so the timerfd is left alone unless it would be too late. */
static void wake_by(loop_t *loop, nanos_t due)
{
    if (due >= loop->wakes_at)
        return;
    loop->wakes_at = due;
    struct itimerspec setting = {.it_value = to_timespec(due)};
    timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static int on_ready(zloop_t *zloop, zmq_pollitem_t *item, void *arg)
{
    watch_t *watch = arg;
    loop_t *loop = watch->loop; /* the handler may destroy its watch */
    watch->ready(watch->arg, clock_now());
    nanos_t now = clock_now();
    bool has_more = loop->work && loop->work(loop->work_arg, now);
    wake_by(loop, has_more ? now : timers_next(loop->timers));
    return loop->stopped ? -1 : 0;
}

static watch_t *watch_new(loop_t *loop, zmq_pollitem_t item, loop_event_fn *ready, void *arg)
{
    watch_t *watch = NEW(watch_t);
    *watch = (watch_t){loop, item, ready, arg};
    zloop_poller(loop->zloop, &watch->item, on_ready, watch);
    zloop_poller_set_tolerant(loop->zloop, &watch->item); /* a hang-up is the handler's to see */
    return watch;
}

watch_t *loop_watch_input(loop_t *loop, int fd, loop_event_fn *ready, void *arg)
{
    return watch_new(loop, (zmq_pollitem_t){.fd = fd, .events = ZMQ_POLLIN}, ready, arg);
}

watch_t *loop_watch_socket(loop_t *loop, void *socket, loop_event_fn *ready, void *arg)
{
    zmq_pollitem_t item = {.socket = socket, .fd = -1, .events = ZMQ_POLLIN};
    return watch_new(loop, item, ready, arg);
}

void watch_destroy(watch_t **watch)
{
    if (!*watch)
        return;
    zloop_poller_end((*watch)->loop->zloop, &(*watch)->item);
    free(*watch);
    *watch = NULL;
}

static void on_signal(void *arg, nanos_t now)
{
    loop_t *loop = arg;
    struct signalfd_siginfo info;
    if (read(loop->signals, &info, sizeof info) == sizeof info)
        loop->signalled(loop->arg, (int)info.ssi_signo, now);
}

static void on_timer(void *arg, nanos_t now)
{
    loop_t *loop = arg;
    loop->wakes_at = NEVER; /* so it is set again, which also makes it unreadable */
    timers_run(loop->timers, now);
}

static void on_tick(void *arg, nanos_t now)
{
    loop_t *loop = arg;
    nanos_t pause = MILLISECONDS(loop->tick(loop->arg, now) ? BUSY_TICK_MS : IDLE_TICK_MS);
    timers_set(loop->timers, &loop->next_tick, now + pause);
}

void loop_run(loop_t *loop, loop_tick_fn *tick, loop_signal_fn *signalled, void *arg)
{
    loop->tick = tick;
    loop->signalled = signalled;
    loop->arg = arg;
    watch_t *signals = loop_watch_input(loop, loop->signals, on_signal, loop);
    watch_t *timer = loop_watch_input(loop, loop->timer, on_timer, loop);
    loop->next_tick = (alarm_t){on_tick, loop};
    timers_set(loop->timers, &loop->next_tick, clock_now());
    loop->wakes_at = NEVER;
    wake_by(loop, timers_next(loop->timers));
    while (!loop->stopped)
        zloop_start(loop->zloop); /* it also returns when a debugger interrupts the wait */
    watch_destroy(&timer);
    watch_destroy(&signals);
}

void loop_stop(loop_t *loop)
{
    loop->stopped = true;
}
