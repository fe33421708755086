/* What burp's replies say of a backup's state, to the worker and to the commands alike. */
#pragma once

#include "base/runtime/json.h"

/* False while it runs, and for good if it has failed. */
static inline bool backup_is_finished(const json_t *backup)
{
    return !json_lists(backup, "flags", "working") && !json_lists(backup, "flags", "finishing");
}

/* A directory that has only just lost its link `working` would pass for a finished backup. */
static inline bool backup_has_succeeded(const json_t *backup)
{
    return backup_is_finished(backup) &&
           (json_lists(json_get(backup, "logs"), "list", "backup_stats") ||
            json_lists(backup, "flags", "current"));
}

/* A client also runs to restore, verify or list. A backup has no action in its first moments. */
static inline bool client_is_backing_up(const json_t *row)
{
    const json_t *children = json_get(row, "children");
    bool backs_up = !json_first(children);
    JSON_FOREACH(child, children) {
        bytes_t action = bytes_of(json_text(child, "action"));
        backs_up |= bytes_are(action, "backup") || bytes_are(action, "unknown");
    }
    return backs_up && strcmp(json_text(row, "run_status"), "running") == 0;
}
