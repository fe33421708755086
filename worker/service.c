#include "worker/service.h"

#include "base/runtime/alloc.h"
#include "worker/fetch/scheduler.h"
#include "worker/methods/methods.h"

struct service {
    backend_t backend;
    lru_t *lru;
    saved_indexes_t *saved_indexes;
    client_list_t *client_list;
    scheduler_t *scheduler;
};

static void on_fetched(void *arg, const query_t *query, const fetch_result_t *result, nanos_t now)
{
    const sources_t *sources = arg;
    cache_store(sources->cache, query, result, now);
    if (query->kind == QUERY_DIRECTORY && result->status == STATUS_OK)
        indexer_note_listing(sources->indexer, query, blob_bytes(result->reply), now);
}

service_t *service_new(context_t *context, nanos_t now)
{
    service_t *service = NEW(service_t);
    context->compressor = compressor_new();
    pool_t *pool = service->backend.pool = pool_new(context, now);
    fetcher_t *fetcher = fetcher_new();
    service->client_list = client_list_new(pool, fetcher);
    service->scheduler = scheduler_new(context, pool, fetcher, service->client_list);
    service->backend.inventory = inventory_new(context, pool, fetcher, service->client_list, now);
    service->backend.catalog = catalog_new(context, fetcher, service->backend.inventory);
    service->backend.restorer = restorer_new((restore_sources_t){
        context, fetcher, service->backend.catalog, service->backend.inventory});
    service->lru = lru_new(&context->settings->worker.memory);
    service->saved_indexes = saved_indexes_new(context, now);
    indexer_t *indexer = indexer_new(context, service->lru, fetcher, service->saved_indexes);
    service->backend.sources =
        (sources_t){context, cache_new(context, service->lru), indexer, fetcher,
                    index_loader_new(context, service->lru, indexer, service->saved_indexes)};
    fetcher_set_observer(fetcher, on_fetched, &service->backend.sources);
    return service;
}

void service_destroy(service_t **service_p)
{
    service_t *service = *service_p;
    if (!service)
        return;
    restorer_destroy(&service->backend.restorer);
    catalog_destroy(&service->backend.catalog);
    inventory_destroy(&service->backend.inventory);
    saved_indexes_destroy(&service->saved_indexes);
    index_loader_destroy(&service->backend.sources.loader);
    indexer_destroy(&service->backend.sources.indexer);
    cache_destroy(&service->backend.sources.cache);
    lru_destroy(&service->lru);
    client_list_destroy(&service->client_list);
    scheduler_destroy(&service->scheduler);
    fetcher_destroy(&service->backend.sources.fetcher);
    pool_destroy(&service->backend.pool);
    compressor_destroy(&service->backend.sources.context->compressor);
    free(service);
    *service_p = NULL;
}

session_t *service_open_session(service_t *service, transport_t transport)
{
#define X(name, ...) [METHOD_##name] = &method_##name,
    static const handler_t *const handlers[] = {METHODS(X)};
#undef X
    return session_new(service->backend.sources.context, handlers, &service->backend, transport);
}

void service_dispatch(service_t *service, nanos_t now)
{
    inventory_dispatch(service->backend.inventory, now);
    catalog_dispatch(service->backend.catalog, now);
    restorer_dispatch(service->backend.restorer, now);
    scheduler_dispatch(service->scheduler, now);
}

void service_tick(service_t *service, nanos_t now)
{
    scheduler_tick(service->scheduler, now);
    fetcher_tick(service->backend.sources.fetcher, now);
    const inventory_t *inventory = service->backend.inventory;
    pool_set_costly(service->backend.pool,
                    !inventory_is_loaded(inventory) || pace_of(inventory_size(inventory)).is_large);
    pool_tick(service->backend.pool, now);
    catalog_tick(service->backend.catalog, now);
    lru_evict(service->lru, now);
    saved_indexes_tick(service->saved_indexes, now);
}

metrics_t service_metrics(const service_t *service, nanos_t now)
{
    const sources_t *sources = &service->backend.sources;
    metrics_t metrics = sources->context->metrics;
    pool_count(service->backend.pool, &metrics, now);
    inventory_count(service->backend.inventory, &metrics);
    catalog_count(service->backend.catalog, &metrics);
    metrics.queued = queue_size(fetcher_queue(sources->fetcher));
    metrics.memory_bytes = lru_size(service->lru);
    metrics.memory_budget = (uint64_t)sources->context->settings->worker.memory;
    return metrics;
}

const char *service_problem(const service_t *service)
{
    const char *problem = pool_problem(service->backend.pool);
    return problem ? problem : disk_problem(inventory_disk(service->backend.inventory));
}
