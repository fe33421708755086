/* doctor's look at burp. It knows nothing of children: it reads what a broker says of them. */
#pragma once

#include "client/cli/doctor/report.h"
#include "client/cli/output.h"

/* A handle on a broker that answers to these credentials, or else NULL and why not. */
MUST_CHECK burpmq_t *doctor_reach(const char *credentials, failure_t *failure);

/* Checks the children of a running broker's server, or with NULL those of all its servers. */
void doctor_ask_pool(doctor_t *doctor, burpmq_t *mq, const char *server);

/* Checks those of a pool that it starts and removes. */
void doctor_try_pool(doctor_t *doctor);
