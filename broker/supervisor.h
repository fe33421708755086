/* Starts the broker's own worker or gateway, restarts it when it ends, and stops it.
 *
 * The program is the ordinary burpmq-worker or burpmq-gateway. It reads its settings, credentials
 * and TLS certificate from files in memory, which hold the last versions that were valid. So its
 * secret key is never on disk, and a restart never reads a file that is being edited or renewed. */
#pragma once

#include "conf/daemon.h"

typedef struct supervisor supervisor_t;

/* Takes `credentials`, the text of a credentials file. The program starts on the first tick. */
MUST_CHECK supervisor_t *supervisor_new(const char *program, bool needs_certificate,
                                        const daemon_t *daemon, char *credentials,
                                        problem_t *problem);

/* Kills the program, if it still runs. */
void supervisor_destroy(supervisor_t **supervisor);

/* Runs the program with --check on these settings, and waits for the result. */
MUST_CHECK bool supervisor_check(const supervisor_t *supervisor, const settings_t *settings,
                                 problem_t *problem);

/* Restarts the program after a pause if it has ended. Returns false if the program rejected its
 * configuration before it ever served, since a restart can't mend that. */
MUST_CHECK bool supervisor_tick(supervisor_t *supervisor, nanos_t now);

bool supervisor_is_ready(const supervisor_t *supervisor);

/* Gives the program the daemon's current settings. */
void supervisor_reload(supervisor_t *supervisor);

/* Asks the program to stop, and returns whether it has. `supervisor` may be NULL. */
bool supervisor_stop(supervisor_t *supervisor);
