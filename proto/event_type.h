/* The types of event, as docs/events.md describes them. The journal stores a type's place in this
 * list, so new ones go at the end. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"
#include "base/problem.h"

#define EVENT_TYPES(X)                    \
    X(GAP, "gap")                         \
    X(BACKUP_STARTED, "backup_started")   \
    X(BACKUP_FINISHED, "backup_finished") \
    X(BACKUP_FAILED, "backup_failed")     \
    X(BACKUP_DELETED, "backup_deleted")   \
    X(CLIENT_ADDED, "client_added")       \
    X(CLIENT_REMOVED, "client_removed")   \
    X(HEALTH_CHANGED, "health_changed")   \
    X(SERVER_DOWN, "server_down")         \
    X(SERVER_UP, "server_up")             \
    X(FILES_RESTORED, "files_restored")

typedef enum {
#define X(id, name) EVENT_##id,
    EVENT_TYPES(X)
#undef X
        EVENT_TYPE_COUNT
} event_type_t;

const char *event_type_name(event_type_t type);

/* Reads names with commas between into a set, which has bit N for type N. */
MUST_CHECK bool event_types_parse(bytes_t names, unsigned *set, problem_t *problem);
