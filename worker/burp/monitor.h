/* The process behind a child: one `burp -a m` on non-blocking pipes. It checks burp's version, sets
 * the output's format, and then takes one query at a time. Its owner enforces any time limit. */
#pragma once

#include "base/runtime/loop.h"
#include "conf/settings.h"

typedef struct monitor monitor_t;

typedef enum {
    MONITOR_GREETED, /* the server has let it in */
    MONITOR_READY,
    MONITOR_BEGAN, /* burp has taken up the query */
    MONITOR_BODY,  /* with a piece of the reply */
    MONITOR_ENDED,
    MONITOR_FAILED, /* nothing follows: see monitor_last_error, and kill it */
} monitor_event_t;

/* It may kill the monitor, but not reap it. */
typedef void monitor_handler_fn(void *arg, monitor_event_t event, bytes_t part, nanos_t now);

typedef struct {
    char client[32];
    char server[32];          /* "" if the greeting didn't say */
    char cname[NAME_MAX + 1]; /* the client that it logs in as; "" if that isn't known */
} versions_t;

/* `shim` is a descriptor of the shim's image, or -1. */
MUST_CHECK monitor_t *monitor_start(loop_t *loop, const settings_t *settings, int shim,
                                    monitor_handler_fn *handler, void *arg, problem_t *problem);

/* `query` comes from query_format. If it can't be written, MONITOR_FAILED follows. */
void monitor_ask(monitor_t *monitor, bytes_t query);

/* No event follows. It may be called twice. */
void monitor_kill(monitor_t *monitor);

/* Destroys a killed monitor if its process has ended. */
MUST_CHECK bool monitor_reap(monitor_t **monitor);

/* Destroys it, killing it first, without waiting. */
void monitor_abandon(monitor_t **monitor);

/* What burp has printed outside a reply since its last one, apart from its greeting. Or "". */
const char *monitor_last_error(const monitor_t *monitor);

const versions_t *monitor_versions(const monitor_t *monitor);
bool monitor_has_shim(const monitor_t *monitor);
