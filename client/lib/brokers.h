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
    nanos_t failed_attempt_at; /* when the latest failed attempt was dialled */

    /* The session keeps these. */
    bool takes_calls; /* its welcome listed FEATURE_CALL */
    uint64_t window;
    uint64_t max_request;
    call_list_t sent;
    size_t sent_count;
    uint64_t uncredited; /* payload bytes read since the last credit for the connection */
    bool unanswered;     /* silent since a call was sent, even if that call has timed out since */
} broker_t;

/* A zeroed struct is closed. An open one must not be moved, since its brokers point to it. */
struct brokers {
    credentials_t credentials;
    void *context;
    int epoll;
    broker_t at[BROKERS_MAX];
    size_t count;
    bool wrote; /* a send can clear libzmq's edge-triggered descriptor, so read again after it */
};

#define BROKERS_FOREACH(broker, brokers)                       \
    for (__typeof__(&(brokers)->at[0]) broker = (brokers)->at; \
         (broker) < (brokers)->at + (brokers)->count; (broker)++)

/* Sockets are added to `epoll`. Call brokers_close afterwards, even if this fails. */
MUST_CHECK bool brokers_open(brokers_t *brokers, const credentials_t *credentials, int epoll);
void brokers_close(brokers_t *brokers);

static inline unsigned broker_bit(const broker_t *broker)
{
    return 1U << (broker - broker->all->at);
}

/* A bit for each broker that takes requests. */
unsigned brokers_up(const brokers_t *brokers);

/* A bit for each broker that is up and recent enough to understand this type of request. */
unsigned brokers_able(const brokers_t *brokers, message_type_t type);

/* Dials the brokers that are due. Returns when any link next needs attention. */
nanos_t brokers_dial(brokers_t *brokers, nanos_t now);

/* Whether a broker that is not up is about to be dialled, or was dialled only just now. */
bool brokers_may_come_up(const brokers_t *brokers, nanos_t now);

/* Whether every broker has failed an attempt made since `since`, or is leaving or slow to answer.
 */
bool brokers_have_all_failed(const brokers_t *brokers, nanos_t since, nanos_t now);

/* Lists why each broker is down. Returns their common status, or else `unavailable`. */
status_t brokers_describe_outage(const brokers_t *brokers, problem_t *problem);
