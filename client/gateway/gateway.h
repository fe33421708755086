/* Serves bui-monitor's protocol from a broker, as an ordinary user of libburpmq. It keeps no cache:
 * the workers' cache is as quick, and stays within max_age. */
#pragma once

#include <openssl/ssl.h>

#include "base/runtime/loop.h"
#include "conf/settings.h"

typedef struct gateway gateway_t;

/* The settings must outlive it. */
MUST_CHECK gateway_t *gateway_new(loop_t *loop, const settings_t *settings, problem_t *problem);
void gateway_destroy(gateway_t **gateway_p);

/* Takes the context, or NULL, for the connections from now on. */
void gateway_use_tls(gateway_t *gateway, SSL_CTX *tls);

/* Drops the callers that have taken too long. */
void gateway_tick(gateway_t *gateway, nanos_t now);

/* Stops listening. */
void gateway_leave(gateway_t *gateway, nanos_t now);

bool gateway_is_idle(const gateway_t *gateway);
