/* A program that the broker starts, keeps running and takes with it: its worker or its gateway.
 *
 * A ward is the ordinary program. It reads its settings and credentials from files in memory, so
 * no secret of its own is ever on disk, and a restart never meets a half-edited file. Nor does it
 * meet a half-renewed certificate: it gets copies of the last that was good. */
#pragma once

#include "conf/daemon.h"

typedef struct ward ward_t;

/* Takes `credentials`, which is the file's text. The ward starts on the first tick. */
MUST_CHECK ward_t *ward_new(const char *program, bool needs_certificate, const daemon_t *daemon,
                            char *credentials, problem_t *problem);

/* Kills it, if it still runs. */
void ward_destroy(ward_t **ward);

/* Runs the program with --check on these settings, and waits the moment that this takes. */
MUST_CHECK bool ward_check(const ward_t *ward, const settings_t *settings, problem_t *problem);

/* Notices its end, and starts it again after a pause. False if it found its set-up bad before it
 * ever served, which trying again won't mend. */
MUST_CHECK bool ward_tick(ward_t *ward, nanos_t now);

bool ward_is_ready(const ward_t *ward);

/* Hands it the daemon's settings as they are now. */
void ward_reload(ward_t *ward);

/* Asks it to finish, if it is not NULL, and returns whether it has. */
bool ward_stop(ward_t *ward);
