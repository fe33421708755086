/* Is this machine backed up? The one set of rules behind `clients`, `check` and `exporter`.
 * It reads no clock, asks nothing and prints nothing. */
#pragma once

#include "client/cli/backup.h"

/* Where several states apply, the last one counts. Only a finished backup is a good one. */
typedef enum {
    HEALTH_GOOD,
    HEALTH_OLD,     /* the last good backup is older than --warn, or dated in the future */
    HEALTH_EMPTY,   /* it holds no files */
    HEALTH_NEVER,   /* there is none */
    HEALTH_RUNNING, /* a backup is being made */
    HEALTH_FAILED,  /* the last attempt stopped unfinished */
    HEALTH_STATE_COUNT
} health_state_t;

/* How much attention is needed, from least to most. A running backup excuses nothing. */
typedef enum { SEVERITY_OK, SEVERITY_WARNING, SEVERITY_UNKNOWN, SEVERITY_CRITICAL } severity_t;

typedef struct {
    int64_t warn, crit;  /* the age of the last good backup, in seconds */
    const char *exclude; /* comma-separated patterns for CLIENT or SERVER/CLIENT, or NULL */
    const char *server;  /* the only one to survey, or NULL */
    const char *client;  /* likewise */
} health_rules_t;

typedef struct {
    char *name;
    char *run_status;          /* burp's: idle, running, client crashed or server crashed */
    char *labels;              /* a JSON array */
    int64_t number, timestamp; /* of the last good backup; 0 without one */
    backup_stats_t stats;      /* its files, bytes and warnings; each is -1 where unknown */
    int64_t files_before;      /* if it has no files, those of the one before; otherwise -1 */
    int64_t unfinished;        /* the number of a working or finishing backup, or 0 */
    bool in_progress;          /* burp is at work on that backup */
    char *failure;             /* if it is not, what the backup's log says; or NULL */
    char *unread;              /* why burp did not give the stats that it has, or NULL */

    /* What health_judge makes of the above. */
    health_state_t state;
    severity_t severity;
    bool in_future;
    char *cause; /* a few words on the state, or "". Any bytes, like the name */
} health_client_t;

/* From --warn, --crit, --exclude and --server. The rules point into the options. */
MUST_CHECK bool health_read_rules(health_rules_t *rules, const options_t *options,
                                  problem_t *problem);
bool health_covers(const health_rules_t *rules, const char *server, const char *client);

void health_judge(health_client_t *client, const health_rules_t *rules, int64_t now);

/* "good", "old" and so on. */
const char *health_state_name(health_state_t state);
const char *severity_name(severity_t severity);

/* Nagios's. */
int severity_code(severity_t severity);
