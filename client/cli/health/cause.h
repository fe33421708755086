/* Why a backup failed. The last line of its log says only that it did. */
#pragma once

#include "base/macros.h"

/* The most telling line of the log, or NULL for an empty one. Free it. */
MUST_CHECK char *health_find_cause(const char *log);
