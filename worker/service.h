/* Decides what burp is asked, and when. A request is answered from memory, or joins the fetch
 * that it needs; free children take fetches from the queue; their replies end the requests. */
#pragma once

#include "base/runtime/loop.h"
#include "worker/session/caller.h"

typedef struct service service_t;

/* The settings must outlive it. */
service_t *service_new(loop_t *loop, const settings_t *settings, nanos_t now);

/* All callers must have been closed. */
void service_destroy(service_t **service_p);

caller_t *service_open(service_t *service, uint64_t id, caller_send_fn *send, void *arg);

/* Drops the caller's requests without a word. */
void service_close(service_t *service, caller_t **caller);

/* Follow a run of these with service_dispatch. */
void service_request(service_t *service, caller_t *caller, const message_t *message, nanos_t now);
void service_cancel(service_t *service, caller_t *caller, uint64_t id, nanos_t now);
void service_credit(service_t *service, caller_t *caller, uint64_t bytes, nanos_t now);

/* Gives each free child a attempt. */
void service_dispatch(service_t *service, nanos_t now);

/* Looks after the children, and ends what has run out of time. */
void service_tick(service_t *service, nanos_t now);

bool service_is_idle(const service_t *service);
metrics_t service_metrics(const service_t *service, nanos_t now);

/* Why children are missing, or NULL. */
const char *service_problem(const service_t *service);
