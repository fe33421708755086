#include "worker/inventory/news.h"

#include "base/runtime/alloc.h"

enum {
    DAY = 86400,
    UNSEEN_MAX = 1000, /* a larger step in the numbers is somebody's doing, and not backups */
};

bool news_of_listing(journal_t *journal, client_record_t *record, bool is_listed)
{
    announced_t *announced = &record->announced;
    if (announced->is_listed == is_listed)
        return false;
    const journal_head_t *head = journal_head(journal);
    int64_t now = time(NULL);
    /* A new client may have made a backup before any child saw it, or may bring a long history. */
    if (is_listed && !announced->moved_on)
        announced->news_from = head->began ? MAX(head->began, head->complete_until - DAY) : now;
    announced->is_listed = is_listed;
    if (!head->began)
        return true;
    event_t event = {.type = is_listed ? EVENT_CLIENT_ADDED : EVENT_CLIENT_REMOVED,
                     .time = now,
                     .burp_client = record->name};
    announced->removals = announced->moved_on == now / DAY ? announced->removals : 0;
    announced->moved_on = now / DAY;
    journal_add(journal, event, announced->moved_on << 32 | announced->removals);
    announced->removals += !is_listed;
    return true;
}

/* One pass over a record. */
typedef struct {
    journal_t *journal;
    client_record_t *record;
    announced_t *announced;
    int64_t now;
    size_t failures_told; /* of record->attempts.untold */
    size_t kept;          /* the announced backups from here on have been checked for deletion */
    bool sees_deletions;
    bool has_changed;
} pass_t;

/* Without a timestamp, only the time tells a backup from another of the same number. */
static void tell(pass_t *pass, event_t event, int64_t resumes)
{
    event.burp_client = pass->record->name;
    event.time = event.time ? event.time : pass->now;
    journal_add(pass->journal, event, event.backup.timestamp ? resumes : pass->now);
    pass->has_changed = true;
}

static bool is_on_server(const client_record_t *record, backup_key_t key)
{
    const past_backup_t *backup = history_find(&record->history, key);
    return backup && backup->listed && record->history.latest.number;
}

/* Tells of the deleted backups whose numbers are `least` or above. */
static void tell_deletions(pass_t *pass, uint32_t least)
{
    const backup_key_t *backups = pass->announced->backups;
    size_t end = pass->kept;
    while (pass->kept && backups[pass->kept - 1].number >= least)
        pass->kept--;
    for (size_t i = pass->kept; pass->sees_deletions && i < end; i++)
        if (!is_on_server(pass->record, backups[i]))
            tell(pass, (event_t){.type = EVENT_BACKUP_DELETED, .backup = backups[i]}, 0);
}

static void tell_failure(pass_t *pass, int64_t time, const char *cause)
{
    announced_t *announced = pass->announced;
    if (announced->has_failed)
        return;
    announced->has_failed = true;
    announced->failures++;
    tell(pass,
         (event_t){.type = EVENT_BACKUP_FAILED,
                   .time = time,
                   .backup = announced->attempt,
                   .note = bytes_of(cause)},
         announced->resumes);
}

/* Tells of all the attempts at this backup, up to the one that resumed it so many times. */
static void tell_start(pass_t *pass, backup_key_t key, int64_t resumes, int64_t resumed_at)
{
    announced_t *announced = pass->announced;
    event_t event = {.type = EVENT_BACKUP_STARTED, .time = key.timestamp, .backup = key};
    if (!key.timestamp || !backup_key_equal(announced->attempt, key)) {
        tell_deletions(pass, key.number); /* burp has reused the number */
        announced->attempt = key;
        announced->resumes = 0;
        announced->has_failed = false;
        tell(pass, event, 0);
    }
    event.time = resumed_at;
    event.note = bytes_of("resumed");
    while (announced->resumes < resumes) {
        tell_failure(pass, resumed_at, "It was resumed before its failure could be read");
        announced->has_failed = false;
        tell(pass, event, ++announced->resumes);
    }
}

/* Tells of the failures that came before this backup finished, or with NULL of all. */
static void tell_failures(pass_t *pass, const backup_key_t *before)
{
    const attempts_t *attempts = &pass->record->attempts;
    for (; pass->failures_told < attempts->untold_count; pass->failures_told++) {
        const untold_failure_t *failure = &attempts->untold[pass->failures_told];
        if (before &&
            (failure->key.number > before->number || failure->key.timestamp > before->timestamp))
            return;
        tell_start(pass, failure->key, failure->attempt.resumes, failure->attempt.began);
        if (pass->announced->resumes == failure->attempt.resumes)
            tell_failure(pass, failure->attempt.ended, failure->cause);
    }
}

event_t news_of_backup(event_text_t *text, const client_record_t *record,
                       const past_backup_t *backup)
{
    return event_of_backup(text, record->name, backup->key, backup_ended(backup),
                           backup_has_figures(backup) ? &backup->figures : &NO_FIGURES);
}

static void tell_success(pass_t *pass, const past_backup_t *backup)
{
    announced_t *announced = pass->announced;
    tell_failures(pass, &backup->key);
    bool is_same = backup_key_equal(announced->attempt, backup->key);
    tell_start(pass, backup->key, is_same ? announced->resumes + announced->has_failed : 0,
               backup_has_figures(backup) ? MAX(backup->figures.started, 0) : 0);
    event_text_t text;
    tell(pass, news_of_backup(&text, pass->record, backup), 0);
    announced->newest = backup->key;
    announced->unjudged++;
    announced->respites = 0;
}

/* Only a backup that succeeds uses up a number. So if burp has gone on from `last` to `next`, the
 * backups between have finished, and have been deleted, while nobody was looking. */
static void tell_unseen(pass_t *pass, uint32_t last, uint32_t next)
{
    const announced_t *announced = pass->announced;
    for (uint32_t number = last + 1; last && number < next && next - last <= UNSEEN_MAX; number++) {
        bool was_seen = announced->attempt.number == number && !announced->has_failed;
        backup_key_t key = was_seen ? announced->attempt : (backup_key_t){number};
        event_text_t text;
        event_t event = event_of_backup(&text, pass->record->name, key, 0, &NO_FIGURES);
        event.note = bytes_of("It was deleted before it could be read");
        tell(pass, event, 0);
        tell(pass, (event_t){.type = EVENT_BACKUP_DELETED, .backup = key}, 0);
    }
}

/* A backup that has been away, as on storage that was not mounted, has not finished again. */
static bool is_news(const pass_t *pass, const past_backup_t *backup)
{
    const announced_t *announced = pass->announced;
    if (announced->news_from)
        return backup_ended(backup) > announced->news_from && backup_ended(backup) <= pass->now;
    return !announced_has_backup(announced, backup->key) &&
           (backup->key.number > announced->newest.number ||
            backup->key.timestamp > announced->newest.timestamp);
}

static void tell_successes(pass_t *pass)
{
    announced_t *announced = pass->announced;
    const history_t *history = &pass->record->history;
    uint32_t last = announced->count ? announced->backups[announced->count - 1].number : 0;
    for (size_t i = 0; i < history->count; i++) {
        const past_backup_t *backup = &history->backups[i];
        if (!is_on_server(pass->record, backup->key))
            continue;
        if (is_news(pass, backup)) {
            tell_unseen(pass, last, backup->key.number);
            tell_success(pass, backup);
        } else if (announced->news_from) {
            announced->newest = backup->key;
        }
        last = announced->count ? MAX(last, backup->key.number) : 0;
    }
}

static void remember_backups(pass_t *pass)
{
    const history_t *history = &pass->record->history;
    announced_t *announced = pass->announced, fresh = {0};
    for (size_t i = 0; i < history->count; i++) {
        backup_key_t key = history->backups[i].key;
        if (!is_on_server(pass->record, key))
            continue;
        announced_add_backup(&fresh, key);
        pass->has_changed |= !announced_has_backup(announced, key);
    }
    free(announced->backups);
    announced->backups = fresh.backups;
    announced->count = fresh.count;
}

/* An attempt that began before the journal did is taken as told, and so is its failure by then. */
static void skip_old_attempt(pass_t *pass)
{
    const attempts_t *attempts = &pass->record->attempts;
    announced_t *announced = pass->announced;
    if (!attempts->unfinished.number || attempts->unfinished.timestamp > announced->news_from)
        return;
    announced->attempt = attempts->unfinished;
    announced->resumes = attempts->current.resumes;
    announced->has_failed =
        !attempts_are_open(attempts) && attempts->current.ended <= announced->news_from;
}

bool news_needs_listing(const client_record_t *record)
{
    return !record->was_listed && record->can_be_asked && !record->listing_error &&
           record->history.latest.number &&
           !announced_has_backup(&record->announced, record->history.latest);
}

bool news_of_backups(journal_t *journal, client_record_t *record, bool believes_none)
{
    announced_t *announced = &record->announced;
    attempts_t *attempts = &record->attempts;
    if (record->listing_error)
        return false;
    bool knows_backups = record->was_listed || !record->can_be_asked;
    pass_t pass = {
        journal,
        record,
        announced,
        time(NULL),
        .kept = announced->count,
        .sees_deletions = record->was_listed && (record->history.latest.number || believes_none),
        .has_changed = announced->news_from != 0,
    };
    if (announced->news_from)
        skip_old_attempt(&pass);
    if (knows_backups)
        tell_successes(&pass);
    tell_failures(&pass, NULL);
    if (attempts->unfinished.number && attempts->unfinished.timestamp)
        tell_start(&pass, attempts->unfinished, attempts->current.resumes, attempts->current.began);
    tell_deletions(&pass, 0);
    if (pass.sees_deletions || (knows_backups && record->history.latest.number))
        remember_backups(&pass);
    attempts_forget_untold(attempts);
    announced->news_from = 0;
    return pass.has_changed;
}

/* The backup that has brought this verdict. If several have finished since the last one, another
 * worker may have judged each of them in turn. */
static backup_key_t cause_of(const verdict_t *verdict, const client_record_t *record,
                             const health_limits_t *limits)
{
    backup_key_t cause = record->announced.newest;
    history_t then = record->history;
    for (int64_t left = record->announced.unjudged;
         left > 1 && then.count > 1 && backup_key_equal(then.latest, cause); left--) {
        then.latest = then.backups[--then.count - 1].key;
        evidence_t evidence = evidence_of(&then);
        if (strcmp(verdict_of(&evidence, limits, evidence.ended).state, verdict->state) == 0)
            cause = then.latest;
    }
    return cause;
}

/* Between two backups this usually only rises, so a verdict can't come twice without a respite. */
static int gravity_of(const char *state, const char *severity)
{
    return 3 * (strcmp(state, "failed") == 0) + 2 * (strcmp(severity, "critical") == 0) +
           (strcmp(severity, "warning") == 0);
}

static void tell_verdict(journal_t *journal, client_record_t *record, const verdict_t *verdict,
                         backup_key_t cause, int64_t now)
{
    announced_t *announced = &record->announced;
    const char *quote = *announced->state ? "\"" : "";
    char *details =
        must_format(",\"state\":\"%s\",\"severity\":\"%s\",\"previous\":%s%s%s", verdict->state,
                    verdict->severity, quote, *quote ? announced->state : "null", quote);
    event_t event = {.type = EVENT_HEALTH_CHANGED,
                     .time = now,
                     .burp_client = record->name,
                     .note = bytes_of(verdict->note.text),
                     .details = bytes_of(details)};
    announced->respites += *announced->state && !announced->unjudged &&
                           gravity_of(verdict->state, verdict->severity) <=
                               gravity_of(announced->state, announced->severity);
    uint64_t after = (uint64_t)cause.timestamp << 16 ^ cause.number;
    journal_add(journal, event, (int64_t)(after << 16) + announced->respites % 0x10000);
    free(details);
}

bool news_of_health(journal_t *journal, client_record_t *record, const health_limits_t *limits)
{
    announced_t *announced = &record->announced;
    evidence_t evidence = record->evidence;
    evidence.running = false; /* backup_started has said that */
    int64_t now = time(NULL);
    verdict_t verdict = verdict_of(&evidence, limits, now);
    bool is_new = strcmp(verdict.state, announced->state) != 0 ||
                  strcmp(verdict.severity, announced->severity) != 0;
    if (!is_new && !announced->unjudged)
        return false;

    /* A first verdict is news only if it finds fault with a client that has just been added. */
    if (*announced->state ? is_new : announced->moved_on && strcmp(verdict.severity, "ok") != 0)
        tell_verdict(journal, record, &verdict, cause_of(&verdict, record, limits), now);
    snprintf(announced->state, sizeof announced->state, "%s", verdict.state);
    snprintf(announced->severity, sizeof announced->severity, "%s", verdict.severity);
    announced->unjudged = 0;
    return true;
}
