/* burpmq log --follow: prints a backup's log as it grows, until the backup has ended. */
#pragma once

#include "client/cli/target.h"

/* Fails if the rest of the command line makes no sense with --follow. */
MUST_CHECK bool log_follow_check(const options_t *options, failure_t *failure);

/* The exit code is the backup's outcome, or else says why that is not known. */
MUST_CHECK exit_code_t log_follow(target_t *target);
