/* An examination by `burpmq doctor`, and its report: a line for each check, as it is made. */
#pragma once

#include <signal.h>

#include "conf/settings.h"

typedef enum { VERDICT_OK, VERDICT_WARNING, VERDICT_PROBLEM } verdict_t;

typedef struct {
    const settings_t *settings;
    bool json;
    nanos_t deadline;
    size_t checks, problems;
} doctor_t;

/* The signal that asks doctor to stop, or 0. Whatever waits looks here, and tidies up. */
extern volatile sig_atomic_t doctor_signal;

/* Prints one check's line. Returns false for a problem. */
PRINTF_LIKE(4)
bool doctor_say(doctor_t *doctor, verdict_t verdict, const char *check, const char *format, ...);

/* Ends the report, which has had at least one line. */
void doctor_conclude(const doctor_t *doctor);
