/* The brokers in a handle's credentials: dials them while they are needed, and tells which are up
 * and why the others are not. */
#pragma once

#include "client/lib/call.h"
#include "proto/link.h"

typedef struct brokers brokers_t;

typedef struct {
    brokers_t *all;
    link_t *link;
    int fds[2]; /* those of the link's sockets */
    nanos_t dialled_at;
    nanos_t failed_attempt_at; /* when the last attempt that is over began */

    /* The session's. */
    uint64_t window;
    uint64_t max_request;
    call_list_t sent;
    size_t sent_count;
    uint64_t uncredited;
    bool unanswered; /* nothing has come since a call was sent, though that may have timed out */
} broker_t;

/* All zeroes is closed. It can't be moved while it is open. */
struct brokers {
    credentials_t credentials;
    void *context;
    int epoll;
    broker_t at[BROKERS_MAX];
    size_t count;
    bool wrote; /* a send may swallow the signal of an arrival, so read again after one */
};

#define BROKERS_FOREACH(broker, brokers)                       \
    for (__typeof__(&(brokers)->at[0]) broker = (brokers)->at; \
         (broker) < (brokers)->at + (brokers)->count; (broker)++)

/* Sockets are added to `epoll`. Close it afterwards, whatever the outcome. */
MUST_CHECK bool brokers_open(brokers_t *brokers, const credentials_t *credentials, int epoll);
void brokers_close(brokers_t *brokers);

static inline unsigned broker_bit(const broker_t *broker)
{
    return 1U << (broker - broker->all->at);
}

/* The bits of those that take requests. */
unsigned brokers_up(const brokers_t *brokers);

/* Dials those that are due. Returns when any link next needs attention. */
nanos_t brokers_dial(brokers_t *brokers, nanos_t now);

/* Whether one that is not up is about to be dialled, or has only just been. */
bool brokers_may_come_up(const brokers_t *brokers, nanos_t now);

/* With none up: whether each has had its chance since `since`. */
bool brokers_are_hopeless(const brokers_t *brokers, nanos_t since, nanos_t now);

/* What their failures come to. It is `unavailable` unless they all agree. */
status_t brokers_describe_outage(const brokers_t *brokers, problem_t *problem);
