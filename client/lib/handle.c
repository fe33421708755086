/* burpmq_t: the options, and the waiting that a session leaves to its owner. */
#include <sodium.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/lib/session.h"

struct burpmq {
    pid_t owner;
    int epoll; /* the session's sockets, and the timer */
    int timer; /* set only once the user has asked for the descriptor */
    bool polled;
    nanos_t wakes_at;
    session_t *session;
    call_options_t options;
    uint64_t last_id;
};

static burpmq_t *handle_new(const credentials_t *credentials)
{
    burpmq_t *mq = calloc(1, sizeof *mq);
    if (!mq)
        return NULL;
    mq->owner = getpid();
    mq->options.max_age = SECONDS(2);
    mq->wakes_at = NEVER;
    mq->epoll = epoll_create1(EPOLL_CLOEXEC);
    mq->timer = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (mq->epoll < 0 || mq->timer < 0 ||
        epoll_ctl(mq->epoll, EPOLL_CTL_ADD, mq->timer, &(struct epoll_event){.events = EPOLLIN}) ||
        !(mq->session = session_new(credentials, mq->epoll)))
        burpmq_close(&mq);
    return mq;
}

burpmq_t *burpmq_open(const char *credentials_path, char error[BURPMQ_ERROR_SIZE])
{
    problem_t problem = {"libsodium cannot start"};
    credentials_t credentials;
    burpmq_t *mq = NULL;
    if (!credentials_path)
        problem_set(&problem, "no credentials file was named");
    else if (sodium_init() >= 0 && credentials_load(&credentials, credentials_path, &problem) &&
             !(mq = handle_new(&credentials)))
        problem_set(&problem, "cannot open a connection: %m");
    credentials_wipe(&credentials);
    if (!mq && error)
        snprintf(error, BURPMQ_ERROR_SIZE, "%s", problem.text);
    return mq;
}

static bool is_inherited(burpmq_t *mq)
{
    bool inherited = getpid() != mq->owner;
    if (inherited)
        session_disown(mq->session);
    return inherited;
}

void burpmq_close(burpmq_t **mq)
{
    if (!*mq)
        return;
    is_inherited(*mq);
    session_destroy(&(*mq)->session);
    if ((*mq)->epoll >= 0)
        close((*mq)->epoll);
    if ((*mq)->timer >= 0)
        close((*mq)->timer);
    free(*mq);
    *mq = NULL;
}

int burpmq_set_server(burpmq_t *mq, const char *name)
{
    problem_t ignored;
    if (name && !value_name(bytes_of(name), &ignored))
        return -1;
    snprintf(mq->options.server, sizeof mq->options.server, "%s", name ? name : "");
    return 0;
}

static int set_duration(nanos_t *option, double seconds)
{
    if (!(seconds >= 0)) /* NaN too */
        return -1;
    *option = (nanos_t)(MIN(seconds, to_seconds(LONGEST_TIME)) * (double)SECONDS(1));
    return 0;
}

int burpmq_set_timeout(burpmq_t *mq, double seconds)
{
    return set_duration(&mq->options.timeout, seconds);
}

int burpmq_set_max_age(burpmq_t *mq, double seconds)
{
    return set_duration(&mq->options.max_age, seconds);
}

int burpmq_set_priority(burpmq_t *mq, burpmq_priority_t priority)
{
    if (priority != BURPMQ_INTERACTIVE && priority != BURPMQ_BACKGROUND)
        return -1;
    mq->options.background = priority == BURPMQ_BACKGROUND;
    return 0;
}

/* Makes the descriptor readable at `when`. For 0, that is now. */
static void wake_at(burpmq_t *mq, nanos_t when)
{
    if (!mq->polled || when == mq->wakes_at || is_inherited(mq))
        return;
    mq->wakes_at = when;
    nanos_t moment = when == NEVER ? 0 : MAX(when, 1); /* 0 stops the timer */
    struct itimerspec timer = {.it_value = {moment / SECONDS(1), moment % SECONDS(1)}};
    timerfd_settime(mq->timer, TFD_TIMER_ABSTIME, &timer, NULL);
}

int burpmq_fd(burpmq_t *mq)
{
    if (!mq->polled) {
        mq->polled = true;
        wake_at(mq, 0);
    }
    return mq->epoll;
}

static call_t *submit(burpmq_t *mq, message_type_t type, const char *query, void *tag)
{
    nanos_t now = clock_now();
    call_t *call = call_new(type, query ? query : "", &mq->options, now);
    if (!call)
        return NULL;
    call->id = ++mq->last_id;
    call->tag = tag;
    is_inherited(mq);
    session_add(mq->session, call, now);
    wake_at(mq, 0);
    return call;
}

/* Waits until `wanted` has ended, or for NULL until any call has. */
static call_t *await(burpmq_t *mq, call_t *wanted, int wait_ms)
{
    call_t *call = session_take(mq->session, wanted);
    if (call)
        return call;
    is_inherited(mq);
    nanos_t now = clock_now();
    nanos_t until = wait_ms < 0 ? NEVER : now + MILLISECONDS(wait_ms);
    for (;; now = clock_now()) {
        nanos_t due = session_work(mq->session, now);
        call = session_take(mq->session, wanted);
        if (call || now >= until || !session_has_pending(mq->session)) {
            wake_at(mq, session_has_ended(mq->session) ? 0 : due);
            return call;
        }
        wake_at(mq, due);
        nanos_t pause = MIN(MIN(due, until) - now, SECONDS(60));
        epoll_wait(mq->epoll, &(struct epoll_event){0}, 1, (int)to_milliseconds(pause));
    }
}

static call_t *ask(burpmq_t *mq, message_type_t type, const char *query)
{
    call_t *call = submit(mq, type, query, NULL);
    return call ? await(mq, call, -1) : NULL;
}

burpmq_reply_t *burpmq_query(burpmq_t *mq, const char *query)
{
    return ask(mq, MESSAGE_QUERY, query);
}

burpmq_reply_t *burpmq_versions(burpmq_t *mq)
{
    return ask(mq, MESSAGE_VERSIONS, NULL);
}

burpmq_reply_t *burpmq_servers(burpmq_t *mq)
{
    return ask(mq, MESSAGE_STATUS, NULL);
}

uint64_t burpmq_submit_query(burpmq_t *mq, const char *query, void *tag)
{
    return burpmq_reply_id(submit(mq, MESSAGE_QUERY, query, tag));
}

uint64_t burpmq_submit_versions(burpmq_t *mq, void *tag)
{
    return burpmq_reply_id(submit(mq, MESSAGE_VERSIONS, NULL, tag));
}

uint64_t burpmq_submit_servers(burpmq_t *mq, void *tag)
{
    return burpmq_reply_id(submit(mq, MESSAGE_STATUS, NULL, tag));
}

burpmq_reply_t *burpmq_receive(burpmq_t *mq, int wait_ms)
{
    return await(mq, NULL, wait_ms);
}

void burpmq_cancel(burpmq_t *mq, uint64_t id)
{
    is_inherited(mq);
    session_cancel(mq->session, id);
    wake_at(mq, 0);
}
