/* The password of an encrypted backup. It is never an argument, which anybody could see. */
#pragma once

#include "client/cli/options.h"

/* From the terminal, a file or $BURPMQ_PASSWORD, or else "". Free it. NULL on failure. */
MUST_CHECK char *password_read(const options_t *options, problem_t *problem);
