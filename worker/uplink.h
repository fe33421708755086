/* The worker's side of its connection to one broker. It redials for as long as it takes.
 * The callers that came through a connection end with it. */
#pragma once

#include "proto/credentials.h"
#include "worker/service.h"

typedef struct uplink uplink_t;

/* What all of a worker's uplinks share. It must outlive them. */
typedef struct {
    loop_t *loop;
    void *context;
    service_t *service;
    credentials_t credentials;
    const char *server;
    uint64_t instance;
} worker_t;

uplink_t *uplink_new(const worker_t *worker, size_t broker);
void uplink_destroy(uplink_t **uplink);

void uplink_tick(uplink_t *uplink, nanos_t now);

/* Asks the broker for no more requests, and stops redialling. */
void uplink_leave(uplink_t *uplink);

/* Whether the broker may still want something of this worker. */
bool uplink_is_engaged(const uplink_t *uplink);
