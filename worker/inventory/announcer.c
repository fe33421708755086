#include "worker/inventory/announcer.h"

#include "worker/inventory/news.h"
#include "worker/inventory/plan.h"

static void put_event(void *changes, const event_t *event)
{
    changes_add(changes, (bytes_t){0}, (change_t){PUT_EVENT, .event = event_copy(event)});
}

static void put_head(void *changes, const journal_head_t *head)
{
    changes_add(changes, (bytes_t){0}, (change_t){PUT_HEAD, .head = *head});
}

void announcer_start(announcer_t *announcer)
{
    announcer->journal = journal_new(announcer->settings,
                                     (journal_store_t){put_event, put_head, announcer->changes});
}

void announcer_stop(announcer_t *announcer)
{
    journal_destroy(&announcer->journal);
}

void announcer_save(const announcer_t *announcer, const client_record_t *record)
{
    changes_add(announcer->changes, record->name,
                (change_t){PUT_ANNOUNCED, .announced = announced_encode(&record->announced)});
}

/* When the storage is unmounted, the other clients' backups are gone too by the next rescan. */
static bool believes_none(const announcer_t *announcer, client_record_t *record, nanos_t now)
{
    bool is_emptied = record->announced.count && !record->history.latest.number;
    record->emptied_at = !is_emptied ? 0 : record->emptied_at ? record->emptied_at : now;
    nanos_t rescan = announcer->pace->stale + 2 * announcer->pace->poll;
    return is_emptied &&
           (record->is_deleting || (announcer->sees_storage && now >= record->emptied_at + rescan));
}

void announcer_review(announcer_t *announcer, client_record_t *record, bool is_listed, nanos_t now)
{
    bool has_changed = news_of_listing(announcer->journal, record, is_listed);
    record->owes_listing |= is_listed && news_needs_listing(record);
    if (is_listed && !plan_owes_question(record))
        has_changed |=
            news_of_backups(announcer->journal, record, believes_none(announcer, record, now));
    if (has_changed)
        announcer_save(announcer, record);
}

void announcer_judge(announcer_t *announcer, client_record_t *record)
{
    const versions_t *versions = pool_versions(announcer->pool);
    if (!versions || client_record_is_only(record, versions->cname))
        return;
    health_limits_t limits = health_limits(announcer->settings, record->name.data,
                                           (const char *const *)record->labels, -1, -1);
    if (!limits.ignore && news_of_health(announcer->journal, record, &limits))
        announcer_save(announcer, record);
}
