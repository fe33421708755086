/* What restores need beyond a monitor: burp's port for backups, its permission, and disk space. */
#pragma once

#include "client/cli/doctor/report.h"

void doctor_check_restores(doctor_t *doctor);
