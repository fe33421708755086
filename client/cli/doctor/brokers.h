/* Reaches the broker that a configuration is about, and reports what stands in the way. Each
 * function returns a handle for the caller to close, or NULL. */
#pragma once

#include "client/cli/doctor/report.h"
#include "client/lib/burpmq.h"

/* The broker that this file configures, if it is running. */
MUST_CHECK burpmq_t *doctor_find_local_broker(doctor_t *doctor);

/* The broker that a worker's or a gateway's credentials name, if they may ask it. */
MUST_CHECK burpmq_t *doctor_find_remote_broker(doctor_t *doctor, const char *credentials,
                                               bool of_worker);

/* A running worker holds the status slots, so only a client's key can show its children. */
MUST_CHECK burpmq_t *doctor_borrow_key(doctor_t *doctor);
