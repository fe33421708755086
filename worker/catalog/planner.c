#include "worker/catalog/planner.h"

#include "base/runtime/alloc.h"

enum { TURNS_MAX = 256 };

/* A client can drop off burp's list by mistake, and its catalog may have taken hours. */
#define FORGET_AFTER SECONDS(24 * 3600)

backup_set_t record_backups(const client_record_t *record)
{
    backup_set_t backups = {0};
    const history_t *history = &record->history;
    for (size_t i = 0; history->latest.number && record->can_be_asked && i < history->count; i++)
        if (history->backups[i].listed || !record->was_listed)
            backup_set_add(&backups, history->backups[i].key);
    return backups;
}

static bool may_write(const holding_t *holding, nanos_t now)
{
    return !holding_refusal(holding, (backup_key_t){0}, false, now);
}

/* max_catalog has been lowered, or the catalog turned off. The largest file goes first. */
static job_t plan_eviction(const planner_t *planner, nanos_t now)
{
    job_t job = {0};
    HOLDINGS_FOREACH(holding, planner->holdings)
        if (holding->size > (job.holding ? job.holding->size : 0) && may_write(holding, now))
            job.holding = holding;
    return job;
}

static job_t plan_removal(const planner_t *planner, nanos_t now)
{
    HOLDINGS_FOREACH(holding, planner->holdings) {
        if (!holding->listed_at || inventory_find(planner->inventory, holding->burp_client))
            holding->listed_at = now;
        if (inventory_listed_at(planner->inventory) < holding->listed_at + FORGET_AFTER)
            continue;
        if (!holding->size) {
            holdings_remove(planner->holdings, holding);
            break;
        }
        if (may_write(holding, now))
            return (job_t){holding};
    }
    return (job_t){0};
}

static job_t plan_compaction(holding_t *holding, const client_record_t *record,
                             const backup_set_t *listed, nanos_t now)
{
    if (!record_lists_backups(record) || record->looked_at < holding->changed_at ||
        record_may_be_unmounted(record, !listed->count) || !may_write(holding, now))
        return (job_t){0};
    for (size_t i = holding->setback_count; i--;) {
        backup_key_t key = holding->setbacks[i].key;
        if (key.number && !backup_set_has(listed, key))
            holding_drop_setback(holding, key);
    }
    job_t job = {holding};
    for (uint32_t i = 0; i < holding->backups.count; i++)
        if (backup_set_has(listed, holding->backups.keys[i]))
            backup_set_add(&job.kept, holding->backups.keys[i]);
    if (job.kept.count < holding->backups.count || (holding->size && !job.kept.count))
        return job;
    backup_set_clear(&job.kept);
    return (job_t){0};
}

static job_t plan_addition(holding_t *holding, const backup_set_t *candidates, nanos_t now)
{
    for (uint32_t i = candidates->count; i--;) {
        backup_key_t key = candidates->keys[i];
        if (!backup_set_has(&holding->backups, key) && !holding_refusal(holding, key, false, now))
            return (job_t){holding, backup_set_copy(&holding->backups), key};
    }
    return (job_t){0};
}

static job_t plan_client(const planner_t *planner, const client_record_t *record, nanos_t now)
{
    catalog_mode_t mode = planner->settings->worker.catalog;
    holding_t *holding = mode == CATALOG_ALL ? holdings_add(planner->holdings, record->name)
                                             : holdings_find(planner->holdings, record->name);
    if (!holding || mode == CATALOG_OFF)
        return (job_t){0};
    backup_set_t listed = record_backups(record);
    job_t job = plan_compaction(holding, record, &listed, now);
    if (!job.holding)
        job = plan_addition(holding, &holding->wanted, now);
    if (!job.holding && mode == CATALOG_ALL)
        job = plan_addition(holding, &listed, now);
    backup_set_clear(&listed);
    return job;
}

job_t planner_next(planner_t *planner, nanos_t now)
{
    job_t job = {0};
    if (planner->holdings->size > settings_max_catalog(planner->settings))
        job = plan_eviction(planner, now);
    size_t turns = MIN(inventory_size(planner->inventory) + 1, (size_t)TURNS_MAX);
    while (!job.holding && turns--) {
        const client_record_t *record = inventory_next(planner->inventory, planner->last);
        free(planner->last);
        planner->last = record ? must_copy(record->name) : NULL;
        job = record ? plan_client(planner, record, now) : plan_removal(planner, now);
    }
    return job;
}

size_t planner_backlog(const planner_t *planner)
{
    catalog_mode_t mode = planner->settings->worker.catalog;
    size_t backlog = 0;
    for (const client_record_t *record = inventory_next(planner->inventory, NULL);
         record && mode != CATALOG_OFF;
         record = inventory_next(planner->inventory, record->name.data)) {
        const holding_t *holding = holdings_find(planner->holdings, record->name);
        backup_set_t wanted = mode == CATALOG_ALL ? record_backups(record)
                              : holding           ? backup_set_copy(&holding->wanted)
                                                  : (backup_set_t){0};
        for (uint32_t i = 0; i < wanted.count; i++)
            backlog += !holding || !backup_set_has(&holding->backups, wanted.keys[i]);
        backup_set_clear(&wanted);
    }
    return backlog;
}
