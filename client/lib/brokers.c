#include "client/lib/brokers.h"

#include <errno.h>
#include <sys/epoll.h>

#define REDIAL_NEEDED MILLISECONDS(100) /* while no broker is up */
#define REDIAL_SPARE SECONDS(1)         /* while another broker is up */
#define DIAL_GRACE MILLISECONDS(1500)   /* how long a call waits for an attempt */

static void watch(void *arg, void *socket, void *monitor)
{
    broker_t *broker = arg;
    void *sockets[] = {socket, monitor};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        if (sockets[i])
            zmq_getsockopt(sockets[i], ZMQ_FD, &broker->fds[i], &(size_t){sizeof(int)});
        epoll_ctl(broker->all->epoll, sockets[i] ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, broker->fds[i],
                  &(struct epoll_event){.events = EPOLLIN});
    }
}

bool brokers_open(brokers_t *brokers, const credentials_t *credentials, int epoll)
{
    brokers->credentials = *credentials;
    brokers->epoll = epoll;
    bool opened = (brokers->context = zmq_ctx_new()) != NULL;
    for (size_t i = 0; opened && i < credentials->broker_count; i++) {
        broker_t *broker = &brokers->at[brokers->count++];
        broker->all = brokers;
        broker->dialled_at = broker->failed_attempt_at = LONG_AGO;
        TAILQ_INIT(&broker->sent);
        broker->link = link_new(brokers->context, &brokers->credentials, i, watch, broker);
        opened = broker->link != NULL;
    }
    return opened;
}

void brokers_close(brokers_t *brokers)
{
    BROKERS_FOREACH(broker, brokers)
        link_destroy(&broker->link);
    while (brokers->context && zmq_ctx_term(brokers->context) != 0 && errno == EINTR)
        ;
    brokers->context = NULL;
}

unsigned brokers_up(const brokers_t *brokers)
{
    unsigned up = 0;
    BROKERS_FOREACH(broker, brokers)
        if (link_state(broker->link) == LINK_UP)
            up |= broker_bit(broker);
    return up;
}

unsigned brokers_able(const brokers_t *brokers, message_type_t type)
{
    unsigned able = brokers_up(brokers);
    BROKERS_FOREACH(broker, brokers)
        if (type == MESSAGE_CALL && !broker->takes_calls)
            able &= ~broker_bit(broker);
    return able;
}

/* Until when calls wait for this broker to come up. LONG_AGO if it is not being dialled. */
static nanos_t grace_ends(const broker_t *broker, nanos_t now)
{
    if (link_state(broker->link) == LINK_DOWN && now >= broker->dialled_at + REDIAL_SPARE)
        return now + DIAL_GRACE;
    return link_state(broker->link) == LINK_DIALLING ? broker->dialled_at + DIAL_GRACE : LONG_AGO;
}

static nanos_t redial(broker_t *broker, nanos_t pause, nanos_t now)
{
    if (link_state(broker->link) == LINK_DOWN && now >= broker->dialled_at + pause) {
        broker->dialled_at = now;
        broker->all->wrote = true;
        message_t hello = {.type = MESSAGE_HELLO,
                           .version = PROTOCOL_VERSION,
                           .role = bytes_of("client"),
                           .features = bytes_of(FEATURE_CALL)};
        link_dial(broker->link, &hello, now);
        if (link_state(broker->link) == LINK_DOWN)
            broker->failed_attempt_at = now;
    }
    if (link_state(broker->link) == LINK_DOWN)
        return broker->dialled_at + pause;
    nanos_t grace = grace_ends(broker, now);
    return MIN(now < grace ? grace : NEVER, link_due(broker->link));
}

nanos_t brokers_dial(brokers_t *brokers, nanos_t now)
{
    bool up = brokers_up(brokers) != 0;
    nanos_t due = up ? NEVER : now + REDIAL_NEEDED;
    BROKERS_FOREACH(broker, brokers) {
        nanos_t next = redial(broker, up ? REDIAL_SPARE : REDIAL_NEEDED, now);
        due = MIN(due, next);
    }
    return due;
}

bool brokers_may_come_up(const brokers_t *brokers, nanos_t now)
{
    BROKERS_FOREACH(broker, brokers)
        if (now < grace_ends(broker, now))
            return true;
    return false;
}

bool brokers_have_all_failed(const brokers_t *brokers, nanos_t since, nanos_t now)
{
    BROKERS_FOREACH(broker, brokers) {
        link_state_t state = link_state(broker->link);
        if (broker->failed_attempt_at < since - REDIAL_NEEDED && state != LINK_LEAVING &&
            (state != LINK_DIALLING || now < grace_ends(broker, now)))
            return false;
    }
    return true;
}

status_t brokers_describe_outage(const brokers_t *brokers, problem_t *problem)
{
    const char *text;
    status_t status = link_failure(brokers->at[0].link, &text);
    problem_set(problem, "%s", text);
    for (size_t i = 1; i < brokers->count; i++) {
        if (link_failure(brokers->at[i].link, &text) != status)
            status = STATUS_UNAVAILABLE;
        problem_set(problem, "%s; %s", problem->text, text);
    }
    return status;
}
