/* The public functions of burpmq_t. The handle keeps the options, reads the clock and waits. */
#include <sodium.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/lib/session.h"

struct burpmq {
    pid_t owner;
    int epoll;   /* the session's sockets, and the timer */
    int timer;   /* makes `epoll` readable at `wakes_at` */
    bool polled; /* burpmq_fd has been called; until then the timer is not needed */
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

static bool is_inherited(const burpmq_t *mq)
{
    return getpid() != mq->owner;
}

/* Call it before anything that may touch a socket. */
static void disown_after_fork(burpmq_t *mq)
{
    if (is_inherited(mq))
        session_disown(mq->session);
}

void burpmq_close(burpmq_t **mq)
{
    if (!*mq)
        return;
    disown_after_fork(*mq);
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
    struct itimerspec timer = {.it_value = to_timespec(moment)};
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

static call_t *submit(burpmq_t *mq, request_t request, void *tag)
{
    nanos_t now = clock_now();
    call_t *call = call_new(&request, &mq->options, now);
    if (!call)
        return NULL;
    call->id = ++mq->last_id;
    call->tag = tag;
    disown_after_fork(mq);
    session_add(mq->session, call, now);
    wake_at(mq, 0);
    return call;
}

/* Waits for the next chunk or the end of `wanted`, or of any call if that is NULL. */
static call_t *await(burpmq_t *mq, call_t *wanted, int wait_ms)
{
    disown_after_fork(mq);
    nanos_t now = clock_now();
    nanos_t until = wait_ms < 0 ? NEVER : now + MILLISECONDS(wait_ms);
    call_t *reply = session_take(mq->session, wanted, now);
    for (; !reply; now = clock_now()) {
        nanos_t due = session_work(mq->session, now);
        reply = session_take(mq->session, wanted, now);
        if (reply || now >= until || !session_has_pending(mq->session)) {
            wake_at(mq, session_has_replies(mq->session) ? 0 : due);
            break;
        }
        wake_at(mq, due);
        nanos_t pause = MIN(MIN(due, until) - now, SECONDS(60));
        epoll_wait(mq->epoll, &(struct epoll_event){0}, 1, (int)to_milliseconds(pause));
    }
    if (burpmq_reply_is_chunk(reply))
        wake_at(mq, 0); /* sending its credit may have cleared the socket's descriptor */
    return reply;
}

static call_t *ask(burpmq_t *mq, request_t request)
{
    call_t *call = submit(mq, request, NULL);
    return call ? await(mq, call, -1) : NULL;
}

static request_t query_request(const char *query)
{
    return (request_t){.type = MESSAGE_QUERY, .query = bytes_of(query)};
}

static request_t call_request(const char *method, const char *client, const char *params)
{
    return (request_t){.type = MESSAGE_CALL,
                       .method = bytes_of(method),
                       .client = bytes_of(client),
                       .params = bytes_of(params)};
}

burpmq_reply_t *burpmq_query(burpmq_t *mq, const char *query)
{
    return ask(mq, query_request(query));
}

burpmq_reply_t *burpmq_versions(burpmq_t *mq)
{
    return ask(mq, (request_t){.type = MESSAGE_VERSIONS});
}

burpmq_reply_t *burpmq_servers(burpmq_t *mq)
{
    return ask(mq, (request_t){.type = MESSAGE_STATUS});
}

burpmq_reply_t *burpmq_call(burpmq_t *mq, const char *method, const char *client,
                            const char *params)
{
    return ask(mq, call_request(method, client, params));
}

uint64_t burpmq_submit_query(burpmq_t *mq, const char *query, void *tag)
{
    return burpmq_reply_id(submit(mq, query_request(query), tag));
}

uint64_t burpmq_submit_versions(burpmq_t *mq, void *tag)
{
    return burpmq_reply_id(submit(mq, (request_t){.type = MESSAGE_VERSIONS}, tag));
}

uint64_t burpmq_submit_servers(burpmq_t *mq, void *tag)
{
    return burpmq_reply_id(submit(mq, (request_t){.type = MESSAGE_STATUS}, tag));
}

uint64_t burpmq_submit_call(burpmq_t *mq, const char *method, const char *client,
                            const char *params, void *tag)
{
    return burpmq_reply_id(submit(mq, call_request(method, client, params), tag));
}

uint64_t burpmq_submit_stream(burpmq_t *mq, const char *method, const char *client,
                              const char *params, void *tag)
{
    request_t request = call_request(method, client, params);
    request.is_stream = true;
    return burpmq_reply_id(submit(mq, request, tag));
}

burpmq_reply_t *burpmq_stream_read(burpmq_t *mq, uint64_t id, int wait_ms)
{
    call_t *stream = session_find_stream(mq->session, id);
    return stream ? await(mq, stream, wait_ms) : NULL;
}

burpmq_reply_t *burpmq_receive(burpmq_t *mq, int wait_ms)
{
    return await(mq, NULL, wait_ms);
}

void burpmq_cancel(burpmq_t *mq, uint64_t id)
{
    disown_after_fork(mq);
    session_cancel(mq->session, id);
    wake_at(mq, 0);
}
