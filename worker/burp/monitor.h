/* One `burp -a m` on non-blocking pipes. It checks burp's version, sets the output's format, and
 * then takes one query at a time. It keeps no time: limits are its owner's business. */
#pragma once

#include "base/runtime/loop.h"
#include "conf/settings.h"

typedef struct child child_t;

typedef enum {
    CHILD_GREETED, /* the server has let it in */
    CHILD_READY,
    CHILD_BEGAN, /* burp has taken up the query */
    CHILD_BODY,  /* with a piece of the reply */
    CHILD_ENDED,
    CHILD_FAILED, /* nothing follows: see child_last_error, and kill it */
} child_event_t;

/* It may kill the child, but not reap it. */
typedef void child_handler_fn(void *arg, child_event_t event, bytes_t part, nanos_t now);

typedef struct {
    char client[32];
    char server[32];          /* "" if the greeting didn't say */
    char cname[NAME_MAX + 1]; /* the client that it logs in as; "" if that isn't known */
} versions_t;

/* `shim` is a descriptor of the shim's image, or -1. */
MUST_CHECK child_t *child_start(loop_t *loop, const settings_t *settings, int shim,
                                child_handler_fn *handler, void *arg, problem_t *problem);

/* `query` comes from query_format. If it can't be written, CHILD_FAILED follows. */
void child_ask(child_t *child, bytes_t query);

/* No event follows. It may be called twice. */
void child_kill(child_t *child);

/* Destroys a killed child if its process has ended. */
MUST_CHECK bool child_reap(child_t **child);

/* Destroys it, killing it first, without waiting. */
void child_abandon(child_t **child);

/* What it has said since its last reply, greeting apart. It may be "". */
const char *child_last_error(const child_t *child);

const versions_t *child_versions(const child_t *child);
bool child_has_shim(const child_t *child);
