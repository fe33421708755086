#include "worker/inventory/plan.h"

static bool has_lost_backups(const client_record_t *record)
{
    return record->history.count && !record->history.latest.number;
}

bool plan_check_due(client_record_t *record, const pace_t *pace, nanos_t now)
{
    const attempts_t *attempts = &record->attempts;
    bool is_under_way = attempts->backing_up || attempts_are_open(attempts);
    bool may_change = attempts->unfinished.number || has_lost_backups(record);
    if (!record->can_be_asked) {
        if (attempts_are_open(attempts))
            attempts_note_no_log(&record->attempts, UNASKABLE, record->history.latest, now);
        return attempts->failure_changed;
    }
    record->look_is_due = now >= record->look_retry.until &&
                          (is_under_way || record->listing_error ||
                           (may_change && now >= record->looked_at + pace->recheck));
    bool retries = false;
    for (past_backup_t *backup;
         now >= record->figures_retry.until &&
         (backup = history_find_recent(&record->history, FIGURES_UNREADABLE));) {
        backup->state = FIGURES_DUE;
        retries = true;
    }
    return record->look_is_due || retries;
}

static bool ask(const client_record_t *record, query_t *query, uint32_t number, const char *log)
{
    *query = (query_t){log ? QUERY_LOG : QUERY_CLIENT, record->name, .backup = number,
                       .log = bytes_of(log)};
    return true;
}

static bool ask_figures(const client_record_t *record, query_t *query, const past_backup_t *backup)
{
    return backup && ask(record, query, backup->key.number, "backup_stats");
}

static bool plan_owed(const client_record_t *record, query_t *query)
{
    const history_t *history = &record->history;
    if (record->owes_listing)
        return ask(record, query, 0, NULL);
    if (record->listing_error)
        return false;
    if (record->attempts.owes_log)
        return ask(record, query, record->attempts.unfinished.number, "backup");
    if (ask_figures(record, query, history_find_recent(history, FIGURES_UNREAD)))
        return true;
    return backup_may_be_resumed(history_latest(history)) &&
           ask(record, query, history->latest.number, "backup");
}

bool plan_watches_log(const client_record_t *record)
{
    const attempts_t *attempts = &record->attempts;
    bool is_worth_it =
        !attempts->log_is_large || (attempts_are_open(attempts) && !attempts->backing_up);
    return attempts->unfinished.number && is_worth_it && !record->listing_error;
}

static bool plan_routine(const client_record_t *record, query_t *query)
{
    if (!record->look_is_due)
        return ask_figures(record, query, history_find_recent(&record->history, FIGURES_DUE));
    if (plan_watches_log(record))
        return ask(record, query, record->attempts.unfinished.number, "backup");
    return ask(record, query, 0, NULL);
}

static bool plan_backlog(const client_record_t *record, bool storing, query_t *query)
{
    const history_t *history = &record->history;
    if (record->listing_error || !record->can_be_asked)
        return false;
    if (!record->was_listed)
        return ask(record, query, 0, NULL);
    return ask_figures(record, query, history_find_any(history, FIGURES_UNREAD)) ||
           (storing && ask_figures(record, query, history_find_any(history, FIGURES_READ)));
}

/* Figures are read from the newest backup down, and one has ended before the next begins. */
bool plan_lacks_history(const client_record_t *record, int64_t since)
{
    if (since == NEVER || record->listing_error || !record->can_be_asked)
        return false;
    const history_t *history = &record->history;
    const past_backup_t *unread = history_find_any(history, FIGURES_UNREAD);
    return !record->was_listed ||
           (unread && (unread == history_latest(history) || unread[1].key.timestamp >= since));
}

bool plan_owes_question(const client_record_t *record)
{
    return plan_owed(record, &(query_t){0});
}

urgency_t plan_question(const client_record_t *record, bool storing, query_t *query)
{
    bool is_active = record->attempts.backing_up || record->attempts.unfinished.number;
    if (plan_owed(record, query))
        return record->has_evidence || is_active ? URGENCY_CHANGED : URGENCY_NEW;
    if (plan_routine(record, query))
        return is_active ? URGENCY_CHANGED : URGENCY_NEW;
    if (!plan_backlog(record, storing, query))
        return URGENCY_NONE;
    return plan_lacks_history(record, record->wanted_from) ? URGENCY_NEW : URGENCY_BACKLOG;
}
