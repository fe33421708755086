/* Remembers when clients came onto burp's list, and when they left it. */
#pragma once

#include <czmq.h>

#include "base/clock.h"
#include "base/runtime/json.h"

/* The clients that only one of two lists has. */
typedef struct {
    bytes_t *names; /* they point into the lists. Free the array */
    size_t count;
    bool gained, lost;
} difference_t;

difference_t difference_between(const json_t *former, const json_t *json);

/* Times are 0 for what has not happened. */
typedef struct {
    nanos_t gained_at, lost_at; /* when the list last gained any client, and lost one */
    zhashx_t *moves;            /* each client's last, by name */
} turnover_t;

turnover_t turnover_new(void);
void turnover_destroy(turnover_t *turnover);
void turnover_add(turnover_t *turnover, const difference_t *difference, nanos_t now);

/* When any client last came or left. */
nanos_t turnover_last(const turnover_t *turnover);

/* Forgets which clients have moved, if none has since that moment. */
void turnover_forget(turnover_t *turnover, nanos_t moment);

/* When that client last came or left. */
nanos_t turnover_moved_at(const turnover_t *turnover, bytes_t name);
