/* burpmq log --follow: prints a backup's log as it grows, until the backup has ended. */
#pragma once

#include "client/cli/target.h"

/* The exit code is the backup's outcome, or else says why that is not known. */
MUST_CHECK exit_code_t log_follow(target_t *target);
