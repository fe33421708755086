/* What else on this host holds the ports that burpmq needs, or burp's status slots. */
#pragma once

#include "client/cli/doctor/report.h"

/* Whether an address in `listen` is in use. */
bool doctor_listen_is_taken(const settings_t *settings);

void doctor_check_gateway_port(doctor_t *doctor);

/* Names the other programs whose monitors use bconfcli. Returns whether a burpmq-worker is one. */
bool doctor_check_monitors(doctor_t *doctor);
