/* What the flags of a backup in burp's replies mean, to the worker and to the commands alike. */
#pragma once

#include "base/runtime/json.h"

/* False while it runs, and for good if it has failed. */
static inline bool backup_is_finished(const json_t *backup)
{
    return !json_lists(backup, "flags", "working") && !json_lists(backup, "flags", "finishing");
}
