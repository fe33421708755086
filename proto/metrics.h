/* What a worker reports about itself. The broker adds these up for each server in its status,
 * and the names are the keys there. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* X(name, whether it only ever grows, description) */
#define METRICS(X)                                                                       \
    X(children_wanted, false, "Children that the pool should have")                      \
    X(children_ready, false, "Children that answer queries")                             \
    X(children_warming, false, "Children that have not given their first reply")         \
    X(children_busy, false, "Children that are answering a query now")                   \
    X(children_stalling, false, "Ready children in which the shim has not taken effect") \
    X(children_started, true, "Children started")                                        \
    X(children_failed, true, "Children that failed to start, died or were given up on")  \
    X(queued, false, "Requests that wait for a child")                                   \
    X(requests, true, "Requests ended")                                                  \
    X(requests_failed, true, "Requests that ended with a failure")                       \
    X(request_microseconds, true, "Time from arrival to answer, summed over requests")   \
    X(requests_merged, true, "Requests that shared another's query to burp")             \
    X(burp_queries, true, "Queries sent to burp for callers")                            \
    X(upkeep_queries, true, "Queries sent to burp to keep the inventory current")        \
    X(memory_hits, true, "Requests answered from memory")                                \
    X(memory_misses, true, "Requests that burp had to answer")                           \
    X(memory_bytes, false, "Memory that holds what is remembered")                       \
    X(memory_budget, false, "The limit on memory_bytes")                                 \
    X(indexes_built, true, "Backups whose files have been indexed")                      \
    X(held_bytes, false, "Replies being read from burp or waiting for their readers")    \
    X(inventory_unread, false, "Clients whose backups have not all been read yet")       \
    X(catalog_bytes, false, "Disk space that the catalog and the saved indexes take")    \
    X(catalog_backups, false, "Backups in the catalog")                                  \
    X(catalog_backlog, false, "Backups that wait to be catalogued")                      \
    X(data_unsaved, false, "Workers that cannot write to their data_dir")

typedef struct {
#define X(name, grows, description) uint64_t name;
    METRICS(X)
#undef X
} metrics_t;

/* Those that tell how many clients and backups there are. */
#define METRICS_OF_FLEET "inventory_unread,catalog_bytes,catalog_backups,catalog_backlog"

/* Writes them as the members of a JSON object, without its braces, less the list `omitted`. */
void metrics_write(FILE *out, const metrics_t *metrics, const char *omitted);
