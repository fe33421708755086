/* The worker's connection to one broker. It redials for as long as it takes. The requests that
 * came through a connection end with it. */
#pragma once

#include "proto/credentials.h"
#include "worker/service.h"

typedef struct uplink uplink_t;

/* What all of a worker's uplinks share. It must outlive them. */
typedef struct {
    context_t context;
    void *zmq;
    service_t *service;
    credentials_t credentials;
    uint64_t instance; /* when it started, in microseconds since 1970 */
    uint64_t
        ready_since; /* likewise, when a child became ready with none before. 0 while none is */
} worker_t;

uplink_t *uplink_new(worker_t *worker, size_t broker);
void uplink_destroy(uplink_t **uplink);

void uplink_tick(uplink_t *uplink, nanos_t now);

/* As session_work. */
bool uplink_work(uplink_t *uplink, nanos_t now);

/* Asks the broker for no more requests, and stops redialling. */
void uplink_leave(uplink_t *uplink);

/* Whether the broker has welcomed this worker, and not yet said goodbye. */
bool uplink_is_connected(const uplink_t *uplink);
