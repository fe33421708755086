/* The worker without its sockets: builds its parts, and runs them. The simulation drives this. */
#pragma once

#include "worker/session/session.h"

typedef struct service service_t;

/* The context must outlive it. */
service_t *service_new(context_t *context, nanos_t now);

/* Its sessions must have been destroyed. */
void service_destroy(service_t **service_p);

/* A session whose requests this service answers. */
session_t *service_open_session(service_t *service, transport_t transport);

/* Gives each free child a query. Call it after every event. */
void service_dispatch(service_t *service, nanos_t now);

/* Looks after the children and the cache. Call it about ten times a second. */
void service_tick(service_t *service, nanos_t now);

metrics_t service_metrics(const service_t *service, nanos_t now);

/* Why children are missing, or NULL. */
const char *service_problem(const service_t *service);
