/* A burpmq-broker of doctor's own, which checks a file or serves for a moment. */
#pragma once

#include "client/cli/doctor/report.h"

typedef struct trial trial_t;

/* Passes on what `burpmq-broker --check` says of the file. */
void trial_check_file(doctor_t *doctor, const char *path);

/* Runs the pool of these settings with no gateway, on a free port and with throwaway keys. */
MUST_CHECK trial_t *trial_serve(const settings_t *real, problem_t *problem);

/* Stops the broker, and removes its keys. */
void trial_destroy(trial_t **trial_p);

const char *trial_credentials(const trial_t *trial);
bool trial_has_ended(trial_t *trial);

/* Says each warning that it logged, and if it has `failed`, its first error. */
void trial_report(doctor_t *doctor, const trial_t *trial, const char *check, bool failed);
