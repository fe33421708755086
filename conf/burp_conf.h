/* burp's own configuration files. They are not INI: a # within a line is itself. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"

enum { BURP_CONF_MAX = 1 << 20 };

/* The last value of a setting, or "". Free it. Files that `conf` includes are left to burp. */
MUST_CHECK char *burp_setting(bytes_t conf, const char *name);
