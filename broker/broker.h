/* The broker: welcomes connections, closes those whose keys are revoked, and passes each message
 * to the module that handles it. */
#pragma once

#include "base/runtime/loop.h"
#include "conf/keyring.h"
#include "conf/settings.h"

typedef struct broker broker_t;

/* Listens, and on a first start makes the keys. The settings must outlive it. */
MUST_CHECK broker_t *broker_new(loop_t *loop, const settings_t *settings, problem_t *problem);
void broker_destroy(broker_t **broker_p);

/* The first address that it listens on. */
const char *broker_endpoint(const broker_t *broker);
const curve_key_t *broker_public_key(const broker_t *broker);

/* Accepts a key for as long as the broker runs, beside those in state_dir. */
void broker_admit(broker_t *broker, const grant_t *grant, nanos_t now);

void broker_tick(broker_t *broker, nanos_t now);

/* Tells clients to take new requests elsewhere. */
void broker_leave(broker_t *broker, nanos_t now);

bool broker_is_idle(const broker_t *broker);
