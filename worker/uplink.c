#include "worker/uplink.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "proto/link.h"
#include "worker/session/link_window.h"

/* Short, because clients return to a broker within a second of its start. */
#define REDIAL_PAUSE MILLISECONDS(250)
#define REFUSED_PAUSE SECONDS(5)

enum {
    BATCH = 256,       /* messages handled before the loop gets a turn */
    HEADER_COST = 128, /* about what a message takes on the wire, besides its text and payload */
};

struct uplink {
    worker_t *worker;
    link_t *link;
    watch_t *watches[2];
    link_window_t window;
    session_t *session;
    nanos_t dials_at;
    uint64_t reported_ready;
    bool leaving;
    problem_t last_logged;
};

static void send_message(void *arg, const message_t *message)
{
    uplink_t *uplink = arg;
    link_send(uplink->link, message);
    size_t size = HEADER_COST + message->text.size + message->payload.size;
    for (uint64_t pings = link_window_sent(&uplink->window, size,
                                           link_unanswered_pings(uplink->link), clock_now());
         pings; pings--)
        link_send(uplink->link, &(message_t){.type = MESSAGE_PING});
}

static bool has_room(void *arg)
{
    uplink_t *uplink = arg;
    return link_window_has_room(&uplink->window, link_unanswered_pings(uplink->link));
}

static const char *server_of(const uplink_t *uplink)
{
    return uplink->worker->context.settings->worker.server;
}

/* Also notes when the worker became ready, so that every broker is told the same time. */
static metrics_t take_metrics(worker_t *worker, nanos_t now)
{
    metrics_t metrics = service_metrics(worker->service, now);
    if (!metrics.children_ready)
        worker->ready_since = 0;
    else if (!worker->ready_since)
        worker->ready_since = clock_wall_microseconds();
    return metrics;
}

static void report(uplink_t *uplink, uint64_t round, nanos_t now)
{
    service_t *service = uplink->worker->service;
    metrics_t metrics = take_metrics(uplink->worker, now);
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fputc('{', out);
    metrics_write(out, &metrics, NULL);
    fputc('}', out);
    fclose(out);
    uplink->reported_ready = metrics.children_ready;
    link_send(uplink->link, &(message_t){
                                .type = MESSAGE_REPORT,
                                .id = round,
                                .ready = metrics.children_ready,
                                .ready_since = uplink->worker->ready_since,
                                .text = bytes_of(service_problem(service)),
                                .payload = {text, size},
                            });
    free(text);
}

static void on_lost(uplink_t *uplink, nanos_t now)
{
    session_reset(uplink->session);
    const char *text;
    status_t status = link_failure(uplink->link, &text);
    uplink->dials_at = now + (status == STATUS_UNAVAILABLE ? REDIAL_PAUSE : REFUSED_PAUSE);
    if (!uplink->leaving && strcmp(text, uplink->last_logged.text) != 0)
        log_warning("%s", text);
    problem_set(&uplink->last_logged, "%s", text);
}

static void on_welcome(uplink_t *uplink, nanos_t now)
{
    log_info("serving %s for %s", server_of(uplink), link_endpoint(uplink->link));
    uplink->last_logged.text[0] = '\0';
    uplink->window = link_window_open(now);
    link_send(uplink->link, &(message_t){.type = MESSAGE_PING});
    report(uplink, 0, now);
    if (uplink->leaving) /* it may have had no socket to say so on, while a name was looked up */
        uplink_leave(uplink);
}

static void on_message(uplink_t *uplink, const message_t *message, nanos_t now)
{
    if (message->type == MESSAGE_PONG) {
        link_window_pong(&uplink->window, now);
    } else if (message->type == MESSAGE_REPORT) {
        report(uplink, message->id, now);
    } else if (message->type == MESSAGE_UNKNOWN && message->id) {
        message_t reply = message_failure(message->id, STATUS_UNSUPPORTED,
                                          "the worker does not know this request");
        link_send(uplink->link, &reply);
    } else {
        session_receive(uplink->session, message, now);
    }
}

static void on_readable(void *arg, nanos_t now)
{
    uplink_t *uplink = arg;
    incoming_t incoming;
    link_event_t event;
    for (int i = 0; i < BATCH && (event = link_read(uplink->link, &incoming, now)) != LINK_QUIET;
         i++) {
        now = clock_now(); /* max_age counts from no earlier than the arrival */
        if (event == LINK_LOST) {
            on_lost(uplink, now);
            break;
        }
        if (event == LINK_WELCOMED)
            on_welcome(uplink, now);
        else
            on_message(uplink, &incoming.message, now);
        incoming_close(&incoming);
    }
}

static void watch(void *arg, void *socket, void *monitor)
{
    uplink_t *uplink = arg;
    void *sockets[] = {socket, monitor};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        watch_destroy(&uplink->watches[i]);
        if (sockets[i])
            uplink->watches[i] =
                loop_watch_socket(uplink->worker->context.loop, sockets[i], on_readable, uplink);
    }
}

void uplink_tick(uplink_t *uplink, nanos_t now)
{
    worker_t *worker = uplink->worker;
    if (!link_check(uplink->link, true, now))
        on_lost(uplink, now);
    uint64_t ready = take_metrics(worker, now).children_ready;
    if (link_state(uplink->link) == LINK_DOWN && now >= uplink->dials_at && !uplink->leaving) {
        message_t hello = {
            .type = MESSAGE_HELLO,
            .version = PROTOCOL_VERSION,
            .role = bytes_of("worker"),
            .features = bytes_of(FEATURES),
            .methods = bytes_of(method_names()),
            .server = bytes_of(server_of(uplink)),
            .instance = worker->instance,
            .ready = ready,
            .ready_since = worker->ready_since,
        };
        link_dial(uplink->link, &hello, now);
        if (link_state(uplink->link) == LINK_DOWN)
            on_lost(uplink, now);
    } else if (uplink_is_connected(uplink) && ready != uplink->reported_ready) {
        report(uplink, 0, now);
    }
}

bool uplink_work(uplink_t *uplink, nanos_t now)
{
    return session_work(uplink->session, now);
}

void uplink_leave(uplink_t *uplink)
{
    uplink->leaving = true;
    link_send(uplink->link, &(message_t){.type = MESSAGE_LEAVE});
}

bool uplink_is_connected(const uplink_t *uplink)
{
    return link_state(uplink->link) == LINK_UP || link_state(uplink->link) == LINK_LEAVING;
}

uplink_t *uplink_new(worker_t *worker, size_t broker)
{
    uplink_t *uplink = NEW(uplink_t);
    uplink->worker = worker;
    uplink->session =
        service_open_session(worker->service, (transport_t){send_message, has_room, uplink});
    uplink->link = must(link_new(worker->zmq, &worker->credentials, broker, watch, uplink));
    return uplink;
}

void uplink_destroy(uplink_t **uplink)
{
    if (!*uplink)
        return;
    session_destroy(&(*uplink)->session);
    link_destroy(&(*uplink)->link);
    free(*uplink);
    *uplink = NULL;
}
