#include "client/lib/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/lib/brokers.h"
#include "proto/query.h"

struct session {
    brokers_t brokers;
    bool disowned;
    call_list_t waiting[2]; /* interactive, background */
    call_list_t ended;
    size_t pending;
    nanos_t next_deadline; /* none is earlier */
    nanos_t down_since;    /* NEVER while a broker is up */
};

session_t *session_new(const credentials_t *credentials, int epoll)
{
    session_t *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->next_deadline = session->down_since = NEVER;
    TAILQ_INIT(&session->waiting[0]);
    TAILQ_INIT(&session->waiting[1]);
    TAILQ_INIT(&session->ended);
    if (!brokers_open(&session->brokers, credentials, epoll))
        session_destroy(&session);
    return session;
}

/* The broker that the call has been sent to, or NULL. */
static broker_t *carrier(session_t *session, const call_t *call)
{
    BROKERS_FOREACH(broker, &session->brokers)
        if (call->list == &broker->sent)
            return broker;
    return NULL;
}

static void leave_list(session_t *session, call_t *call)
{
    broker_t *broker = carrier(session, call);
    if (broker)
        broker->sent_count--;
    TAILQ_REMOVE(call->list, call, in_list);
}

static void move(session_t *session, call_t *call, call_list_t *list)
{
    if (call->list)
        leave_list(session, call);
    TAILQ_INSERT_TAIL(list, call, in_list);
    call->list = list;
    if (list == &session->ended)
        session->pending--;
}

static void send_to(session_t *session, broker_t *broker, const message_t *message)
{
    if (!session->disowned)
        link_send(broker->link, message);
    session->brokers.wrote = true;
}

static void fail(session_t *session, call_t *call, status_t status, const char *text)
{
    broker_t *broker = carrier(session, call);
    if (broker)
        send_to(session, broker, &(message_t){.type = MESSAGE_CANCEL, .id = call->id});
    call_fail(call, status, bytes_of(text));
    move(session, call, &session->ended);
}

/* The lists of calls that have not ended, by number, and then NULL. */
static call_list_t *pending_list(session_t *session, size_t index)
{
    if (index < session->brokers.count)
        return &session->brokers.at[index].sent;
    index -= session->brokers.count;
    return index < COUNT_OF(session->waiting) ? &session->waiting[index] : NULL;
}

static void fail_all(session_t *session, const char *text)
{
    call_list_t *list;
    for (size_t i = 0; (list = pending_list(session, i)); i++)
        while (!TAILQ_EMPTY(list))
            fail(session, TAILQ_FIRST(list), STATUS_UNAVAILABLE, text);
}

void session_disown(session_t *session)
{
    session->disowned = true;
}

void session_destroy(session_t **session_p)
{
    session_t *session = *session_p;
    if (!session)
        return;
    if (!session->disowned)
        brokers_close(&session->brokers);
    session_disown(session);
    fail_all(session, "");
    for (call_t *call; (call = session_take(session, NULL));)
        burpmq_reply_destroy(&call);
    credentials_wipe(&session->brokers.credentials);
    free(session);
    *session_p = NULL;
}

/* A call's deadline may be shorter than the time that it takes to find a broker dead, and one that
 * is leaving may vanish before it has closed the connection. */
static bool is_awaited(const broker_t *broker)
{
    return broker->sent_count > 0 || broker->unanswered || link_state(broker->link) == LINK_LEAVING;
}

/* Back to the front of the queue, since it has had its turn. */
static void take_back(session_t *session, call_t *call)
{
    leave_list(session, call);
    call->list = &session->waiting[call->options.background];
    TAILQ_INSERT_HEAD(call->list, call, in_list);
}

/* Sends the call to the first broker that is up and hasn't refused it. Where there are several,
 * each is asked not to wait for a worker; only if none has one ready are they asked again to wait.
 * False if that broker's window is full. */
static bool send_call(session_t *session, call_t *call, unsigned up, nanos_t now)
{
    bool refused_by_all = !(up & ~call->refused_by);
    if (refused_by_all && !call->may_wait && brokers_may_come_up(&session->brokers, now))
        return true; /* it stays: the nearest broker is up first, but may have no worker */
    if (!call->may_wait && (refused_by_all || session->brokers.count == 1)) {
        call->may_wait = true;
        call->refused_by = 0;
    }
    if (!(up & ~call->refused_by)) {
        move(session, call, &session->ended); /* with the last refusal */
        return true;
    }
    broker_t *broker = &session->brokers.at[__builtin_ctz(up & ~call->refused_by)];
    if (call->query.size > broker->max_request) {
        problem_t problem;
        problem_set(&problem, "the query has %zu bytes, and the broker's max_request is %" PRIu64,
                    call->query.size, broker->max_request);
        fail(session, call, STATUS_TOO_LARGE, problem.text);
        return true;
    }
    if (broker->sent_count >= broker->window)
        return false;
    if (!is_awaited(broker)) /* its silence counts from now */
        (void)!link_check(broker->link, false, now);
    broker->sent_count++;
    broker->unanswered = true;
    move(session, call, &broker->sent);
    message_t request = call_request(call, now);
    send_to(session, broker, &request);
    return true;
}

static void send_waiting(session_t *session, nanos_t now)
{
    unsigned up = brokers_up(&session->brokers);
    for (size_t i = 0; up && i < COUNT_OF(session->waiting); i++)
        TAILQ_FOREACH_SAFE(call, &session->waiting[i], in_list)
            if (!send_call(session, call, up, now))
                break;
}

void session_add(session_t *session, call_t *call, nanos_t now)
{
    session->pending++;
    session->next_deadline = MIN(session->next_deadline, call->deadline);
    move(session, call, &session->waiting[call->options.background]);
    if (!session->disowned)
        send_waiting(session, now);
}

static call_t *find(call_list_t *list, uint64_t id)
{
    call_t *call;
    TAILQ_FOREACH(call, list, in_list)
        if (call->id == id)
            break;
    return call;
}

void session_cancel(session_t *session, uint64_t id)
{
    call_list_t *list;
    call_t *call = NULL;
    for (size_t i = 0; !call && (list = pending_list(session, i)); i++)
        call = find(list, id);
    if (call)
        fail(session, call, STATUS_CANCELLED, "the request was cancelled");
}

static void on_reply(session_t *session, broker_t *broker, const message_t *reply)
{
    broker->uncredited += reply->payload.size;
    if (broker->uncredited >= CREDIT_STEP) {
        send_to(session, broker, &(message_t){.type = MESSAGE_CREDIT, .bytes = broker->uncredited});
        broker->uncredited = 0;
    }
    call_t *call = find(&broker->sent, reply->id);
    if (!call || !call_absorb(call, reply))
        return;
    if (call->status != STATUS_OK && status_parse(reply->status) == STATUS_OK)
        send_to(session, broker, &(message_t){.type = MESSAGE_CANCEL, .id = call->id});
    if (call->status == STATUS_UNAVAILABLE) {
        call->refused_by |= broker_bit(broker);
        take_back(session, call);
    } else {
        move(session, call, &session->ended);
    }
}

static void on_lost(session_t *session, broker_t *broker)
{
    broker->failed_attempt_at = broker->dialled_at;
    broker->uncredited = 0;
    call_t *call;
    while ((call = TAILQ_LAST(&broker->sent, call_list))) {
        /* It starts afresh: half a reply may have taken the place of its last refusal. */
        call->refused_by = 0;
        call->may_wait = false;
        take_back(session, call);
    }
    /* What comes up at that address next may do better. */
    call_list_t *list;
    for (size_t i = 0; (list = pending_list(session, i)); i++)
        TAILQ_FOREACH(call, list, in_list)
            call->refused_by &= ~broker_bit(broker);
}

static void listen_to(session_t *session, broker_t *broker, nanos_t now)
{
    incoming_t incoming;
    for (link_event_t event; (event = link_read(broker->link, &incoming, now)) != LINK_QUIET;) {
        if (event == LINK_LOST) {
            on_lost(session, broker);
            return;
        }
        broker->unanswered = false;
        if (event == LINK_WELCOMED) {
            broker->window = MAX(incoming.message.window, 1);
            broker->max_request = MIN(incoming.message.max_request, QUERY_MAX);
        } else if (incoming.message.type == MESSAGE_REPLY) {
            on_reply(session, broker, &incoming.message);
        }
        incoming_close(&incoming);
    }
    session->brokers.wrote |= now >= link_due(broker->link); /* it may ping */
    if (!link_check(broker->link, is_awaited(broker), now))
        on_lost(session, broker);
}

static void endure_outage(session_t *session, nanos_t now)
{
    session->down_since = MIN(session->down_since, now);
    problem_t problem;
    status_t status = brokers_describe_outage(&session->brokers, &problem);
    if (status == STATUS_UNAVAILABLE && now < session->down_since + OUTAGE_GRACE)
        return;
    for (size_t i = 0; i < COUNT_OF(session->waiting); i++)
        TAILQ_FOREACH_SAFE(call, &session->waiting[i], in_list)
            if (brokers_are_hopeless(&session->brokers, call->made_at, now))
                fail(session, call, status, problem.text);
}

static void time_out(session_t *session, call_t *call)
{
    const broker_t *broker = carrier(session, call);
    problem_t problem = {"earlier requests filled the broker's max_in_flight"};
    if (broker)
        problem_set(&problem, "%s did not answer", link_endpoint(broker->link));
    else if (!brokers_up(&session->brokers))
        brokers_describe_outage(&session->brokers, &problem);
    else if (call->refused_by && call->text)
        problem_set(&problem, "%s", call->text);
    problem_set(&problem, "no answer in %g s: %s", to_seconds(call->deadline - call->made_at),
                problem.text);
    fail(session, call, STATUS_TIMEOUT, problem.text);
}

static void expire(session_t *session, nanos_t now)
{
    if (now < session->next_deadline)
        return;
    session->next_deadline = NEVER;
    call_list_t *list;
    for (size_t i = 0; (list = pending_list(session, i)); i++) {
        TAILQ_FOREACH_SAFE(call, list, in_list) {
            if (now >= call->deadline)
                time_out(session, call);
            else
                session->next_deadline = MIN(session->next_deadline, call->deadline);
        }
    }
}

nanos_t session_work(session_t *session, nanos_t now)
{
    if (session->disowned) {
        fail_all(session, "the handle was opened by another process: open a new one after fork");
        return NEVER;
    }
    nanos_t due;
    do {
        session->brokers.wrote = false;
        BROKERS_FOREACH(broker, &session->brokers)
            listen_to(session, broker, now);
        bool up = brokers_up(&session->brokers) != 0;
        if (up)
            session->down_since = NEVER;
        else if (session->pending)
            endure_outage(session, now);
        expire(session, now);
        send_waiting(session, now);

        due = session->pending ? brokers_dial(&session->brokers, now) : NEVER;
    } while (session->brokers.wrote);
    return session->pending ? MIN(due, session->next_deadline) : NEVER;
}

bool session_has_ended(const session_t *session)
{
    return !TAILQ_EMPTY(&session->ended);
}

bool session_has_pending(const session_t *session)
{
    return session->pending > 0;
}

call_t *session_take(session_t *session, call_t *call)
{
    if (!call)
        call = TAILQ_FIRST(&session->ended);
    if (!call || call->list != &session->ended)
        return NULL;
    TAILQ_REMOVE(&session->ended, call, in_list);
    call->list = NULL;
    return call;
}
