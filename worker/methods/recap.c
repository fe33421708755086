#include "worker/methods/recap.h"

#include "base/runtime/alloc.h"
#include "worker/inventory/news.h"
#include "worker/inventory/plan.h"

void recap_clear(recap_t *recap)
{
    free(recap->last);
    *recap = (recap_t){0};
}

static void add_gap(const recap_t *recap, const client_record_t *record, const char *server,
                    events_t *events)
{
    event_text_t text;
    event_t gap = event_of_gap(&text, recap->since, MIN(recap->until, time(NULL)),
                               "burp cannot list this client's backups");
    gap.burp_client = record->name;
    event_identify(&gap, server, recap->since);
    events_add(events, &gap);
}

static void add_backups(const recap_t *recap, const client_record_t *record, const char *server,
                        events_t *events)
{
    const history_t *history = &record->history;
    for (size_t i = 0; history->latest.number && i < history->count; i++) {
        const past_backup_t *backup = &history->backups[i];
        int64_t ended = backup_ended(backup);
        if (!backup->listed || ended < recap->since || ended > recap->until)
            continue;
        event_text_t text;
        event_t event = news_of_backup(&text, record, backup);
        event_identify(&event, server, 0);
        events_add(events, &event);
    }
}

bool recap_step(recap_t *recap, inventory_t *inventory, const event_filter_t *filter,
                const char *server, events_t *events)
{
    if (inventory_listed_at(inventory) == LONG_AGO)
        return false;
    const client_record_t *record = !filter->burp_client.size
                                        ? inventory_next(inventory, recap->last)
                                    : recap->last ? NULL
                                                  : inventory_find(inventory, filter->burp_client);
    if (!record) {
        recap_clear(recap);
        return true;
    }
    if (plan_lacks_history(record, recap->since)) {
        if (record->wanted_from > recap->since)
            inventory_want_history(inventory, filter->burp_client, recap->since);
        return false;
    }
    if (record->listing_error || !record->can_be_asked)
        add_gap(recap, record, server, events);
    else
        add_backups(recap, record, server, events);
    free(recap->last);
    recap->last = must_copy(record->name);
    return true;
}
