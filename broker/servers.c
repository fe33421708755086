#include "broker/servers.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

struct servers {
    server_t **all; /* in order of name */
    size_t count;
    zhashx_t *by_name;
    worker_list_t workers;
    uint64_t counted_since;
};

servers_t *servers_new(void)
{
    servers_t *servers = NEW(servers_t);
    servers->by_name = table_by_bytes();
    TAILQ_INIT(&servers->workers);
    servers->counted_since = clock_wall_microseconds();
    return servers;
}

static void free_server(server_t *server)
{
    totals_clear(&server->totals);
    free(server);
}

void servers_destroy(servers_t **servers)
{
    if (!*servers)
        return;
    TAILQ_FOREACH_SAFE(worker, &(*servers)->workers, in_servers)
        worker_destroy(&worker);
    zhashx_destroy(&(*servers)->by_name);
    for (size_t i = 0; i < (*servers)->count; i++)
        free_server((*servers)->all[i]);
    free((*servers)->all);
    free(*servers);
    *servers = NULL;
}

uint64_t servers_counted_since(const servers_t *servers)
{
    return servers->counted_since;
}

server_t *servers_find(const servers_t *servers, bytes_t name)
{
    return zhashx_lookup(servers->by_name, &name);
}

const server_t *servers_at(const servers_t *servers, size_t index)
{
    return index < servers->count ? servers->all[index] : NULL;
}

const worker_list_t *servers_workers(const servers_t *servers)
{
    return &servers->workers;
}

/* A new server goes at the end, so call sort afterwards. */
static server_t *find_or_add(servers_t *servers, bytes_t name, nanos_t now)
{
    server_t *server = servers_find(servers, name);
    if (server)
        return server;
    server = NEW(server_t);
    snprintf(server->name, sizeof server->name, "%.*s", BYTES_ARGS(name));
    server->key = bytes_of(server->name);
    TAILQ_INIT(&server->workers);
    server->last_served = now;
    server->totals.new_from = servers->counted_since;
    zhashx_insert(servers->by_name, &server->key, server);
    servers->all = must_grow(servers->all, servers->count, sizeof(server_t *));
    return servers->all[servers->count++] = server;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(server_t *const *)a)->name, (*(server_t *const *)b)->name);
}

static void sort(servers_t *servers)
{
    if (servers->count)
        qsort(servers->all, servers->count, sizeof(server_t *), compare_names);
}

static void remove_unused(servers_t *servers)
{
    size_t kept = 0;
    for (size_t i = 0; i < servers->count; i++) {
        server_t *server = servers->all[i];
        if (server->named_by_key || server->ever_served || !TAILQ_EMPTY(&server->workers)) {
            servers->all[kept++] = server;
        } else {
            zhashx_delete(servers->by_name, &server->key);
            free_server(server);
        }
    }
    servers->count = kept;
}

void servers_follow_keys(servers_t *servers, const auth_t *auth, nanos_t now)
{
    /* A server that a key has named lasts only as long as some key does. */
    for (size_t i = 0; i < servers->count; i++) {
        server_t *server = servers->all[i];
        server->ever_served &= !server->named_by_key;
        server->named_by_key = false;
    }
    const grant_t *grant;
    for (size_t i = 0; (grant = auth_grant(auth, i)); i++)
        for (bytes_t rest = bytes_of(grant->servers); grant->role == ROLE_WORKER && rest.size;)
            find_or_add(servers, bytes_take_item(&rest), now)->named_by_key = true;
    remove_unused(servers);
    sort(servers);
}

void servers_add_worker(servers_t *servers, bytes_t name, worker_t *worker, nanos_t now)
{
    size_t count = servers->count;
    server_t *server = worker->server = find_or_add(servers, name, now);
    if (servers->count != count)
        sort(servers);
    server->ever_served = true;
    TAILQ_INSERT_TAIL(&server->workers, worker, in_server);
    TAILQ_INSERT_TAIL(&servers->workers, worker, in_servers);
}

void servers_remove_worker(servers_t *servers, worker_t *worker)
{
    server_t *server = worker->server;
    server->last_served = MAX(server->last_served, worker->heard_at);
    TAILQ_REMOVE(&server->workers, worker, in_server);
    TAILQ_REMOVE(&servers->workers, worker, in_servers);
}
