/* The gateway's port: whether it is safe to open, and opening it. */
#pragma once

#include "base/runtime/tcp_sockets.h"
#include "conf/settings.h"

/* Checks that `bind` names addresses, and that the password is fit for them. */
MUST_CHECK bool port_check(const settings_t *settings, problem_t *problem);

MUST_CHECK bool port_open(tcp_sockets_t *listeners, const settings_t *settings, problem_t *problem);
