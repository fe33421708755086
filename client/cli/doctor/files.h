/* Whether this user can use the files that the settings name. */
#pragma once

#include "client/cli/doctor/report.h"

/* Whether the file can be read. A secret gets a warning if everyone may read it. */
bool doctor_check_file(doctor_t *doctor, const char *check, const char *path, bool secret);

/* burpbin, bconfcli and the files that it names. Returns whether a child is worth trying. */
bool doctor_check_burp_files(doctor_t *doctor);

void doctor_check_state_dir(doctor_t *doctor);

/* For when no running worker can be asked. It makes and locks nothing. */
void doctor_check_data_dir(doctor_t *doctor);

/* The path, or else the deepest directory above it that exists. Free it. */
MUST_CHECK char *doctor_nearest_existing(const char *path);
