#include "broker/pending.h"

#include "base/runtime/alloc.h"

void pending_table_init(pending_table_t *table)
{
    *table = (pending_table_t){.by_client = table_by_bytes(), .by_id = table_by_number()};
    TAILQ_INIT(&table->waiting);
}

void pending_table_clear(pending_table_t *table)
{
    for (pending_t *pending; (pending = zhashx_first(table->by_id));)
        pending_assign(table, pending, NULL);
    TAILQ_FOREACH_SAFE(pending, &table->waiting, in_worker)
        pending_remove(table, pending);
    zhashx_destroy(&table->by_client);
    zhashx_destroy(&table->by_id);
}

/* Copies *bytes to `place`, points it there, and returns the end of the copy. */
static char *store(char *place, bytes_t *bytes)
{
    if (bytes->size)
        memcpy(place, bytes->data, bytes->size);
    bytes->data = place;
    return place + bytes->size;
}

pending_t *pending_add(pending_table_t *table, connection_t *client, const request_t *request,
                       nanos_t now)
{
    size_t size = sizeof(pending_t) + request->server.size + request_size(&request->message);
    pending_t *pending = must(malloc(size));
    *pending = (pending_t){
        .client = client,
        .request = *request,
        .size = size,
        .deadline = now + request->timeout,
        .client_ids = {client->id, request->message.id},
        .client_key = {(const char *)pending->client_ids, sizeof pending->client_ids},
    };
    char *end = store((char *)(pending + 1), &pending->request.server);
    end = store(end, &pending->request.message.query);
    end = store(end, &pending->request.message.client);
    store(end, &pending->request.message.payload);

    /* If a client wrongly reuses an id, this does nothing, and the id means the first request. */
    zhashx_insert(table->by_client, &pending->client_key, pending);
    TAILQ_INSERT_TAIL(&client->requests, pending, in_client);
    TAILQ_INSERT_TAIL(&table->waiting, pending, in_worker);
    client->pending_count++;
    table->size += size;
    return pending;
}

void pending_remove(pending_table_t *table, pending_t *pending)
{
    pending_assign(table, pending, NULL);
    if (zhashx_lookup(table->by_client, &pending->client_key) == pending)
        zhashx_delete(table->by_client, &pending->client_key);
    TAILQ_REMOVE(&table->waiting, pending, in_worker);
    TAILQ_REMOVE(&pending->client->requests, pending, in_client);
    pending->client->pending_count--;
    table->size -= pending->size;
    free(pending);
}

static pending_list_t *list_of(pending_table_t *table, worker_t *worker)
{
    return worker ? &worker->connection->requests : &table->waiting;
}

void pending_assign(pending_table_t *table, pending_t *pending, worker_t *worker)
{
    pending_list_t *from = list_of(table, pending->worker), *to = list_of(table, worker);
    TAILQ_REMOVE(from, pending, in_worker);
    TAILQ_INSERT_TAIL(to, pending, in_worker);
    if (pending->worker) {
        pending->worker->flowing -= pending_is_flowing(pending);
        pending->worker->connection->pending_count--;
        zhashx_delete(table->by_id, &pending->id);
    }
    pending->worker = worker;
    if (worker) {
        worker->connection->pending_count++;
        pending->id = ++table->last_id;
        pending->delivered = false;
        pending->attempts++;
        zhashx_insert(table->by_id, &pending->id, pending);
    }
}

void pending_note_delivery(pending_t *pending)
{
    pending->worker->flowing += pending_is_stream(pending) && !pending->delivered;
    pending->delivered = true;
}

pending_t *pending_of_client(const pending_table_t *table, const connection_t *client, uint64_t id)
{
    uint64_t ids[] = {client->id, id};
    return zhashx_lookup(table->by_client, &(bytes_t){(const char *)ids, sizeof ids});
}

pending_t *pending_of_worker(const pending_table_t *table, const worker_t *worker, uint64_t id)
{
    pending_t *pending = zhashx_lookup(table->by_id, &id);
    return pending && pending->worker == worker ? pending : NULL;
}
