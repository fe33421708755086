/* What the parts of `burpmq doctor` share. cmd_doctor.c orders the checks and reports them,
 * doctor_host.c looks at this host, and doctor_pool.c at burp, through a broker. */
#pragma once

#include <signal.h>

#include "client/cli/answer.h"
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

/* Whether this user may read the file. A secret gets a warning if everyone may. */
bool doctor_check_file(doctor_t *doctor, const char *check, const char *path, bool secret);

/* burpbin, bconfcli and the files that it names. Returns whether a child is worth trying. */
bool doctor_check_burp_files(doctor_t *doctor);
void doctor_check_state_dir(doctor_t *doctor);

/* Whether an address in `listen` is in use. */
bool doctor_listen_is_taken(const settings_t *settings);
void doctor_check_gateway_port(doctor_t *doctor);

/* One on loopback, or 0. */
int doctor_free_port(void);

/* Names the other programs whose monitors use bconfcli. Returns whether a burpmq-worker is one. */
bool doctor_check_monitors(doctor_t *doctor);

/* Passes on what `burpmq-broker --check` says of the file. */
void doctor_check_settings(doctor_t *doctor, const char *path);

/* A handle on a broker that answers to these credentials, or else NULL and why not. */
MUST_CHECK burpmq_t *doctor_reach(const char *credentials, failure_t *failure);

/* Checks the children of a running broker's server, or of a pool that it starts and removes. */
void doctor_ask_pool(doctor_t *doctor, burpmq_t *mq, const char *server);
void doctor_try_pool(doctor_t *doctor);
