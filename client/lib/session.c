#include "client/lib/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/lib/brokers.h"
#include "client/lib/inbox.h"
#include "proto/query.h"

struct session {
    brokers_t brokers;
    bool disowned;
    call_list_t waiting[2]; /* interactive, background */
    inbox_t inbox;
    size_t pending;        /* the calls that have not ended */
    nanos_t next_deadline; /* no call's deadline is earlier */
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
    inbox_init(&session->inbox);
    if (!brokers_open(&session->brokers, credentials, epoll))
        session_destroy(&session);
    return session;
}

/* The broker that the call has been sent to, or NULL. */
static broker_t *sent_to(session_t *session, const call_t *call)
{
    BROKERS_FOREACH(broker, &session->brokers)
        if (call->list == &broker->sent)
            return broker;
    return NULL;
}

static void leave_list(session_t *session, call_t *call)
{
    broker_t *broker = sent_to(session, call);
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
}

static void finish(session_t *session, call_t *call)
{
    leave_list(session, call);
    session->pending--;
    inbox_add(&session->inbox, call);
}

static void transmit(session_t *session, broker_t *broker, const message_t *message)
{
    if (!session->disowned)
        link_send(broker->link, message);
    session->brokers.wrote = true;
}

static void fail(session_t *session, call_t *call, status_t status, const char *text)
{
    broker_t *broker = sent_to(session, call);
    if (broker)
        transmit(session, broker, &(message_t){.type = MESSAGE_CANCEL, .id = call->id});
    call_fail(call, status, bytes_of(text));
    finish(session, call);
}

/* Iterates over the lists of calls that have not ended. NULL once `index` is past the last. */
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
    for (call_t *call; (call = inbox_take(&session->inbox, NULL));)
        burpmq_reply_destroy(&call);
    credentials_wipe(&session->brokers.credentials);
    free(session);
    *session_p = NULL;
}

/* Whether the broker's silence counts against it. That outlasts its calls, whose deadlines may be
 * too short to notice that it is dead. A leaving broker may vanish without closing the connection.
 */
static bool is_awaited(const broker_t *broker)
{
    return broker->sent_count > 0 || broker->unanswered || link_state(broker->link) == LINK_LEAVING;
}

/* Puts a sent call at the front of the queue, since it is older than those that wait. */
static void requeue(session_t *session, call_t *call)
{
    leave_list(session, call);
    call->list = &session->waiting[call->options.background];
    TAILQ_INSERT_HEAD(call->list, call, in_list);
}

/* The first broker that can take the call and hasn't refused it. Where there are several, each is
 * asked not to wait for a worker; only if none has one ready are they asked again to wait.
 * Returns NULL if the call must wait for another broker to come up, or has been ended here. */
static broker_t *choose_broker(session_t *session, call_t *call, nanos_t now)
{
    brokers_t *brokers = &session->brokers;
    unsigned able = brokers_able(brokers, call->request.type);
    bool refused_by_all = !(able & ~call->refused_by);
    if (refused_by_all && (!able || !call->may_wait) && brokers_may_come_up(brokers, now))
        return NULL;
    if (!able) {
        problem_t problem;
        problem_set(&problem, "the broker at %s is too old for the method %.*s. Upgrade the broker",
                    link_endpoint(brokers->at[__builtin_ctz(brokers_up(brokers))].link),
                    BYTES_ARGS(call->request.method));
        fail(session, call, STATUS_UNSUPPORTED, problem.text);
        return NULL;
    }
    if (!call->may_wait && (refused_by_all || brokers->count == 1)) {
        call->may_wait = true;
        call->refused_by = 0;
    }
    if (able & ~call->refused_by)
        return &brokers->at[__builtin_ctz(able & ~call->refused_by)];
    finish(session, call); /* it holds the last refusal */
    return NULL;
}

/* Returns false if the call must wait because the broker's window is full. */
static bool send_call(session_t *session, broker_t *broker, call_t *call, nanos_t now)
{
    const request_t *request = &call->request;
    size_t size = request->query.size + request->client.size + request->params.size;
    if (size > broker->max_request) {
        problem_t problem;
        problem_set(&problem, "the %s has %zu bytes, and the broker's max_request is %" PRIu64,
                    request->type == MESSAGE_CALL ? "call" : "query", size, broker->max_request);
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
    message_t message = call_message(call, now);
    transmit(session, broker, &message);
    return true;
}

static void send_waiting(session_t *session, nanos_t now)
{
    if (!brokers_up(&session->brokers))
        return;
    for (size_t i = 0; i < COUNT_OF(session->waiting); i++) {
        TAILQ_FOREACH_SAFE(call, &session->waiting[i], in_list) {
            broker_t *broker = choose_broker(session, call, now);
            if (broker && !send_call(session, broker, call, now))
                break;
        }
    }
}

void session_add(session_t *session, call_t *call, nanos_t now)
{
    session->pending++;
    session->next_deadline = MIN(session->next_deadline, call->deadline);
    move(session, call, &session->waiting[call->options.background]);
    if (call->request.is_stream)
        inbox_add_stream(&session->inbox, call);
    problem_t problem;
    if (call->request.type == MESSAGE_CALL && !value_name(call->request.method, &problem)) {
        problem_set(&problem, "the method %s", problem.text);
        fail(session, call, STATUS_BAD_QUERY, problem.text);
    } else if (!session->disowned) {
        send_waiting(session, now);
    }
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
    const char *text = "the request was cancelled";
    call_t *stream = inbox_find_stream(&session->inbox, id);
    /* Even if the stream has ended well, the application will not have had all of it. */
    if (stream && inbox_drop_chunks(&session->inbox, stream))
        call_fail(stream, STATUS_CANCELLED, bytes_of(text));
    call_list_t *list;
    call_t *call = NULL;
    for (size_t i = 0; !call && (list = pending_list(session, i)); i++)
        call = find(list, id);
    if (call)
        fail(session, call, STATUS_CANCELLED, text);
}

/* A stream is not idle while it is the application that keeps it waiting. */
static void restart_idle_timer(session_t *session, call_t *stream, nanos_t now)
{
    stream->deadline = TAILQ_EMPTY(&stream->chunks) ? now + stream->timeout : NEVER;
    session->next_deadline = MIN(session->next_deadline, stream->deadline);
}

static void on_reply(session_t *session, broker_t *broker, const message_t *message, nanos_t now)
{
    broker->uncredited += message->payload.size;
    if (broker->uncredited >= CREDIT_STEP) {
        transmit(session, broker,
                 &(message_t){.type = MESSAGE_CREDIT, .bytes = broker->uncredited});
        broker->uncredited = 0;
    }
    call_t *call = find(&broker->sent, message->id), *chunk;
    if (!call)
        return;
    call_progress_t progress = call_receive(call, message, &chunk);
    if (chunk)
        inbox_add(&session->inbox, chunk);
    if (progress == CALL_CONTINUES) {
        if (call->request.is_stream)
            restart_idle_timer(session, call, now);
        return;
    }
    if (progress == CALL_REJECTED)
        transmit(session, broker, &(message_t){.type = MESSAGE_CANCEL, .id = call->id});
    if (call->status == STATUS_UNAVAILABLE && call_may_resend(call)) {
        call->refused_by |= broker_bit(broker);
        requeue(session, call);
    } else {
        finish(session, call);
    }
}

static void on_lost(session_t *session, broker_t *broker)
{
    broker->failed_attempt_at = broker->dialled_at;
    broker->uncredited = 0;
    const char *reason;
    link_failure(broker->link, &reason);
    call_t *call;
    while ((call = TAILQ_LAST(&broker->sent, call_list))) {
        if (!call_may_resend(call)) {
            fail(session, call, STATUS_UNAVAILABLE, reason);
            continue;
        }
        /* Ask every broker again, since a partial reply may have overwritten the last refusal. */
        call->refused_by = 0;
        call->may_wait = false;
        requeue(session, call);
    }
    /* A refusal lasts only as long as its connection. */
    call_list_t *list;
    for (size_t i = 0; (list = pending_list(session, i)); i++)
        TAILQ_FOREACH(call, list, in_list)
            call->refused_by &= ~broker_bit(broker);
}

static void read_from(session_t *session, broker_t *broker, nanos_t now)
{
    incoming_t incoming;
    for (link_event_t event; (event = link_read(broker->link, &incoming, now)) != LINK_QUIET;) {
        if (event == LINK_LOST) {
            on_lost(session, broker);
            return;
        }
        broker->unanswered = false;
        if (event == LINK_WELCOMED) {
            broker->takes_calls = bytes_list_has(incoming.message.features, bytes_of(FEATURE_CALL));
            broker->window = MAX(incoming.message.window, 1);
            broker->max_request = MIN(incoming.message.max_request, QUERY_MAX);
        } else if (incoming.message.type == MESSAGE_REPLY ||
                   incoming.message.type == MESSAGE_CHUNK) {
            on_reply(session, broker, &incoming.message, now);
        }
        incoming_close(&incoming);
    }
    /* link_check may ping, or say hello once a name has been looked up. */
    session->brokers.wrote |= now >= link_due(broker->link);
    if (!link_check(broker->link, is_awaited(broker), now))
        on_lost(session, broker);
}

static void check_outage(session_t *session, nanos_t now)
{
    session->down_since = MIN(session->down_since, now);
    problem_t problem;
    status_t status = brokers_describe_outage(&session->brokers, &problem);
    if (status == STATUS_UNAVAILABLE && now < session->down_since + OUTAGE_GRACE)
        return;
    for (size_t i = 0; i < COUNT_OF(session->waiting); i++)
        TAILQ_FOREACH_SAFE(call, &session->waiting[i], in_list)
            if (brokers_have_all_failed(&session->brokers, call->made_at, now))
                fail(session, call, status, problem.text);
}

static void time_out(session_t *session, call_t *call)
{
    const broker_t *broker = sent_to(session, call);
    problem_t problem = {"earlier requests filled the broker's max_in_flight"};
    if (broker)
        problem_set(&problem, "%s did not answer", link_endpoint(broker->link));
    else if (!brokers_up(&session->brokers))
        brokers_describe_outage(&session->brokers, &problem);
    else if (call->refused_by && call->text)
        problem_set(&problem, "%s", call->text);
    problem_set(&problem, "no answer in %g s: %s", to_seconds(call->timeout), problem.text);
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
            read_from(session, broker, now);
        bool up = brokers_up(&session->brokers) != 0;
        if (up)
            session->down_since = NEVER;
        else if (session->pending)
            check_outage(session, now);
        expire(session, now);
        send_waiting(session, now);

        due = session->pending ? brokers_dial(&session->brokers, now) : NEVER;
    } while (session->brokers.wrote);
    return session->pending ? MIN(due, session->next_deadline) : NEVER;
}

bool session_has_replies(const session_t *session)
{
    return !TAILQ_EMPTY(&session->inbox.ready);
}

bool session_has_pending(const session_t *session)
{
    return session->pending > 0;
}

call_t *session_find_stream(const session_t *session, uint64_t id)
{
    return inbox_find_stream(&session->inbox, id);
}

call_t *session_take(session_t *session, call_t *call, nanos_t now)
{
    call_t *reply = inbox_take(&session->inbox, call);
    broker_t *broker = reply && reply->is_chunk ? sent_to(session, reply->stream) : NULL;
    if (broker) {
        transmit(session, broker,
                 &(message_t){.type = MESSAGE_CREDIT, .id = reply->id, .bytes = reply->size});
        restart_idle_timer(session, reply->stream, now);
    }
    return reply;
}
