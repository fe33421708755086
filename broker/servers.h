/* The burp servers that the broker knows, each with its workers.
 *
 * A server becomes known when a worker's key names it or a worker announces it. It stays known
 * after its last worker has gone, so that `status` shows it as down. Revoking the last key that
 * names it removes it. */
#pragma once

#include "broker/auth.h"
#include "broker/totals.h"
#include "broker/worker.h"

struct server {
    char name[NAME_SIZE];
    bytes_t key; /* the name, for the hash table */
    worker_list_t workers;
    totals_t totals;
    nanos_t last_served; /* when the last worker to go was last heard */
    bool ever_served;
    bool named_by_key;
};

typedef struct servers servers_t;

servers_t *servers_new(void);
void servers_destroy(servers_t **servers);

/* When the broker started, in microseconds since 1970. The totals count from then. */
uint64_t servers_counted_since(const servers_t *servers);

server_t *servers_find(const servers_t *servers, bytes_t name);

/* The servers in order of name, and then NULL. */
const server_t *servers_at(const servers_t *servers, size_t index);

/* The workers of all servers, linked by `in_servers`. */
const worker_list_t *servers_workers(const servers_t *servers);

/* Adds and removes servers after the keys have changed. */
void servers_follow_keys(servers_t *servers, const auth_t *auth, nanos_t now);

/* Takes the worker, until servers_remove_worker gives it back. */
void servers_add_worker(servers_t *servers, bytes_t name, worker_t *worker, nanos_t now);
void servers_remove_worker(servers_t *servers, worker_t *worker);
