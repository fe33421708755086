/* Runs the command of --exec for one event. Nothing from the event enters the command's text. */
#pragma once

#include "base/clock.h"
#include "base/problem.h"
#include "base/runtime/json.h"

/* Between these two, SIGTERM and SIGINT wait, so that a command that has succeeded can be recorded
 * before this process ends. */
void exec_hold_signals(void);
void exec_release_signals(void);

/* Call it with the signals held. The command is killed, with all that it has started, after `limit`
 * or a few seconds after a signal. A problem completes a sentence that starts with "the command".
 */
MUST_CHECK bool exec_run(const char *command, const json_t *event, nanos_t limit,
                         problem_t *problem);
