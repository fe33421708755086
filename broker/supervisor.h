/* A program that the broker starts, keeps running and takes with it: its worker or its gateway.
 *
 * A supervisor is the ordinary program. It reads its settings and credentials from files in memory,
 * so no secret of its own is ever on disk, and a restart never meets a half-edited file. Nor does
 * it meet a half-renewed certificate: it gets copies of the last that was good. */
#pragma once

#include "conf/daemon.h"

typedef struct supervisor supervisor_t;

/* Takes `credentials`, which is the file's text. The supervisor starts on the first tick. */
MUST_CHECK supervisor_t *supervisor_new(const char *program, bool needs_certificate,
                                        const daemon_t *daemon, char *credentials,
                                        problem_t *problem);

/* Kills it, if it still runs. */
void supervisor_destroy(supervisor_t **supervisor);

/* Runs the program with --check on these settings, and waits the moment that this takes. */
MUST_CHECK bool supervisor_check(const supervisor_t *supervisor, const settings_t *settings,
                                 problem_t *problem);

/* Notices its end, and starts it again after a pause. False if it found its set-up bad before it
 * ever served, which trying again won't mend. */
MUST_CHECK bool supervisor_tick(supervisor_t *supervisor, nanos_t now);

bool supervisor_is_ready(const supervisor_t *supervisor);

/* Hands it the daemon's settings as they are now. */
void supervisor_reload(supervisor_t *supervisor);

/* Asks it to finish, if it is not NULL, and returns whether it has. */
bool supervisor_stop(supervisor_t *supervisor);
