#include "worker/uplink.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"
#include "proto/link.h"

/* Short, because clients return to a broker within a second of its start. */
#define REDIAL_PAUSE MILLISECONDS(250)
#define REFUSED_PAUSE SECONDS(5)

enum { BATCH = 256 }; /* messages handled before the loop gets a turn */

struct uplink {
    const worker_t *worker;
    link_t *link;
    watch_t *watches[2];
    zhashx_t *callers; /* by id */
    nanos_t dials_at;
    uint64_t reported_ready;
    bool leaving;
    problem_t told; /* the last failure logged */
};

static void send_message(void *arg, const message_t *message)
{
    uplink_t *uplink = arg;
    link_send(uplink->link, message);
}

static void report(uplink_t *uplink, uint64_t round, nanos_t now)
{
    service_t *service = uplink->worker->service;
    metrics_t metrics = service_metrics(service, now);
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fputc('{', out);
    metrics_write(out, &metrics);
    fputc('}', out);
    fclose(out);
    uplink->reported_ready = metrics.children_ready;
    link_send(uplink->link, &(message_t){
                                .type = MESSAGE_REPORT,
                                .id = round,
                                .ready = metrics.children_ready,
                                .text = bytes_of(service_problem(service)),
                                .payload = {text, size},
                            });
    free(text);
}

static void close_caller(uplink_t *uplink, caller_t *caller)
{
    zhashx_delete(uplink->callers, &caller->id);
    service_close(uplink->worker->service, &caller);
}

static void close_callers(uplink_t *uplink)
{
    for (caller_t *caller; (caller = zhashx_first(uplink->callers));)
        close_caller(uplink, caller);
}

static void on_lost(uplink_t *uplink, nanos_t now)
{
    close_callers(uplink);
    const char *text;
    status_t status = link_failure(uplink->link, &text);
    uplink->dials_at = now + (status == STATUS_UNAVAILABLE ? REDIAL_PAUSE : REFUSED_PAUSE);
    if (!uplink->leaving && strcmp(text, uplink->told.text) != 0)
        log_warning("%s", text);
    problem_set(&uplink->told, "%s", text);
}

static void on_message(uplink_t *uplink, const message_t *message, nanos_t now)
{
    service_t *service = uplink->worker->service;
    caller_t *caller = zhashx_lookup(uplink->callers, &message->caller);
    if (message->type == MESSAGE_QUERY || message->type == MESSAGE_VERSIONS) {
        if (!caller) {
            caller = service_open(service, message->caller, send_message, uplink);
            zhashx_insert(uplink->callers, &caller->id, caller);
        }
        service_request(service, caller, message, now);
    } else if (message->type == MESSAGE_CANCEL && caller) {
        service_cancel(service, caller, message->id, now);
    } else if (message->type == MESSAGE_CREDIT && caller) {
        service_credit(service, caller, message->bytes, now);
    } else if (message->type == MESSAGE_GONE && caller) {
        close_caller(uplink, caller);
    } else if (message->type == MESSAGE_REPORT) {
        report(uplink, message->id, now);
    } else if (message->type == MESSAGE_UNKNOWN && message->id) {
        message_t reply = message_failure(message->id, STATUS_UNSUPPORTED,
                                          "the worker does not know this request");
        link_send(uplink->link, &reply);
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
        if (event == LINK_WELCOMED) {
            log_info("serving %s for %s", uplink->worker->server, link_endpoint(uplink->link));
            uplink->told.text[0] = '\0';
            report(uplink, 0, now);
        } else {
            on_message(uplink, &incoming.message, now);
        }
        incoming_close(&incoming);
    }
    service_dispatch(uplink->worker->service, now);
}

static void watch(void *arg, void *socket, void *monitor)
{
    uplink_t *uplink = arg;
    void *sockets[] = {socket, monitor};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        watch_destroy(&uplink->watches[i]);
        if (sockets[i])
            uplink->watches[i] =
                loop_watch_socket(uplink->worker->loop, sockets[i], on_readable, uplink);
    }
}

void uplink_tick(uplink_t *uplink, nanos_t now)
{
    const worker_t *worker = uplink->worker;
    if (!link_check(uplink->link, true, now))
        on_lost(uplink, now);
    uint64_t ready = service_metrics(worker->service, now).children_ready;
    if (link_state(uplink->link) == LINK_DOWN && now >= uplink->dials_at && !uplink->leaving) {
        message_t hello = {
            .type = MESSAGE_HELLO,
            .version = PROTOCOL_VERSION,
            .role = bytes_of("worker"),
            .server = bytes_of(worker->server),
            .instance = worker->instance,
            .ready = ready,
        };
        link_dial(uplink->link, &hello, now);
        if (link_state(uplink->link) == LINK_DOWN)
            on_lost(uplink, now);
    } else if (uplink_is_engaged(uplink) && ready != uplink->reported_ready) {
        report(uplink, 0, now);
    }
}

void uplink_leave(uplink_t *uplink)
{
    uplink->leaving = true;
    link_send(uplink->link, &(message_t){.type = MESSAGE_LEAVE});
}

bool uplink_is_engaged(const uplink_t *uplink)
{
    return link_state(uplink->link) == LINK_UP || link_state(uplink->link) == LINK_LEAVING;
}

uplink_t *uplink_new(const worker_t *worker, size_t broker)
{
    uplink_t *uplink = NEW(uplink_t);
    uplink->worker = worker;
    uplink->callers = table_by_number();
    uplink->link = must(link_new(worker->context, &worker->credentials, broker, watch, uplink));
    return uplink;
}

void uplink_destroy(uplink_t **uplink)
{
    if (!*uplink)
        return;
    close_callers(*uplink);
    zhashx_destroy(&(*uplink)->callers);
    link_destroy(&(*uplink)->link);
    free(*uplink);
    *uplink = NULL;
}
