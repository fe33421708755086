/* What the inventory concludes and announces about one client, from replies that real burp gives
 * only by chance. */
#include "tests/unit/unit.h"

#include <inttypes.h>

#include "worker/burp/backup_log.h"
#include "worker/inventory/announcer.h"
#include "worker/inventory/news.h"
#include "worker/inventory/plan.h"

enum { DAY = 86400, START = 1700000000, WARN = 36 * 3600, CRIT = 72 * 3600 };

#define LINE(text) "\"2023-11-14 22:13:20 +0000: burp[7] " text "\","
#define QUOTA LINE("Hard quota exceeded: 0") LINE("error in phase 1") LINE("Backup failed")

/* The client as burp has it. Backup N begins on day N. */
static struct {
    int first, last; /* the finished backups that it lists */
    int64_t files[20];
    int64_t shift;      /* added to each timestamp */
    int64_t start, end; /* of the stats, after the timestamp */
    int unfinished;
    const char *log;
    const char *activity;
    bool fails;
    int unreadable; /* a backup whose stats can't be had */
    bool unlinked;  /* the unfinished backup has lost its flag */
} burp;

static client_record_t *record;
static changes_t changes;
static nanos_t now;
static int questions;

static int64_t timestamp_of(int number)
{
    return START + (int64_t)number * DAY + burp.shift;
}

static void print_backup(FILE *out, int number, const char *separator)
{
    int64_t start = timestamp_of(number);
    fprintf(out,
            "%s{\"number\":%d,\"timestamp\":%" PRId64
            ",\"flags\":[\"%s\"],\"logs\":{\"list\":[\"%s\"],"
            "\"backup\":[%s\"\"],\"backup_stats\":[\"{\\\"counters\\\":["
            "{\\\"name\\\":\\\"files\\\",\\\"same\\\":%" PRId64 "},"
            "{\\\"name\\\":\\\"time_start\\\",\\\"count\\\":%" PRId64 "},"
            "{\\\"name\\\":\\\"time_end\\\",\\\"count\\\":%" PRId64 "}]}\"]}}",
            separator, number, start,
            number == burp.unfinished && !burp.unlinked ? "working" : "manifest",
            number == burp.unfinished ? "backup" : "backup_stats", burp.log, burp.files[number],
            (start + burp.start), (start + burp.end));
}

static blob_t *reply_with(int from, int to, bool unfinished)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "{\"clients\":[{\"name\":\"web\",%s,\"backups\":[", burp.activity);
    if (unfinished)
        print_backup(out, burp.unfinished, "");
    for (int number = to; number >= MAX(from, 1); number--)
        print_backup(out, number, unfinished || number < to ? "," : "");
    fputs("]}]}", out);
    fclose(out);
    blob_t *reply = blob_of(bytes_of(text));
    free(text);
    return reply;
}

/* One poll, and every question that follows from it. */
static void poll_burp(void)
{
    now += SECONDS(10);
    blob_t *list = reply_with(MAX(burp.last, burp.first), burp.last, burp.unfinished);
    json_t *json = json_parse(blob_bytes(list));
    client_record_note_row(record, reply_row(json), &changes, now);
    json_destroy(&json);
    blob_release(&list);
    pace_t pace = pace_of(1);
    plan_check_due(record, &pace, now);
    query_t query;
    for (questions = 0; plan_question(record, true, &query) < URGENCY_BACKLOG; questions++) {
        assert_true(questions < 20);
        int number = (int)query.backup;
        fetch_result_t result = {STATUS_OK, ""};
        if (burp.fails || (number && number == burp.unreadable))
            result = (fetch_result_t){STATUS_TIMEOUT, "too slow"};
        else if (!number)
            result.reply = reply_with(burp.first, burp.last, burp.unfinished);
        else
            result.reply = reply_with(number, number, false);
        client_record_learn(record, &query, &result, &changes, now);
        blob_release(&result.reply);
    }
    client_record_conclude(record);
}

static void assert_verdict_at(int64_t wall_clock, const char *wanted)
{
    poll_burp();
    verdict_t verdict =
        verdict_of(&record->evidence, &(health_limits_t){WARN, CRIT, 50}, wall_clock);
    char *text = must_format("%s %s %s", verdict.state, verdict.severity, verdict.note.text);
    assert_string_equal(text, wanted);
    free(text);
}

static void assert_verdict(const char *wanted)
{
    assert_verdict_at(timestamp_of(burp.last), wanted);
}

static void back_up(int64_t files)
{
    burp.unfinished = 0;
    burp.files[++burp.last] = files;
}

static void fail_attempt(const char *log)
{
    burp.unfinished = burp.last + 1;
    burp.log = log;
}

/* The record as the store would give it back. */
static void restart(void)
{
    client_record_t *stored = record;
    record = client_record_new(bytes_of("web"));
    stored->history.latest = (backup_key_t){0};
    stored->attempts.failure.confirmed = false;
    client_record_merge(record, stored, &changes);
    client_record_destroy(&stored);
}

static int set_up(void **state)
{
    memset(&burp, 0, sizeof burp);
    burp.first = 1;
    burp.log = "";
    burp.activity = "\"run_status\":\"idle\"";
    record = client_record_new(bytes_of("web"));
    now = SECONDS(1000);
    back_up(88);
    return 0;
}

static int tear_down(void **state)
{
    client_record_destroy(&record);
    changes_clear(&changes);
    return 0;
}

static void test_quiet_client_costs_no_question_even_after_a_restart(void **state)
{
    back_up(88);
    assert_verdict("good ok ");
    assert_int_equal(questions, 3);
    assert_verdict("good ok ");
    assert_int_equal(questions, 0);
    restart();
    assert_verdict("good ok ");
    assert_int_equal(questions, 0);
}

static void test_failure_outlives_its_attempt_a_restart_and_a_retry(void **state)
{
    fail_attempt(QUOTA);
    assert_verdict("failed warning Hard quota exceeded");
    burp.unfinished = 0;
    assert_verdict("failed warning Hard quota exceeded");
    restart();
    assert_verdict("failed warning Hard quota exceeded");
    burp.activity = "\"run_status\":\"running\"";
    fail_attempt(LINE("Backup started"));
    assert_verdict("failed warning Hard quota exceeded");
    back_up(88);
    assert_verdict("good ok ");
    burp.last--; /* deleting the good backup does not bring the failure back */
    assert_verdict("good ok ");
}

static void test_deleting_a_good_backup_does_not_mend_a_failure(void **state)
{
    back_up(88);
    fail_attempt(QUOTA);
    poll_burp();
    burp.unfinished = 0;
    burp.last--;
    poll_burp();
    restart();
    assert_verdict("failed warning Hard quota exceeded");
}

static void test_resumed_attempt_that_fails_again_has_its_new_cause(void **state)
{
    fail_attempt(QUOTA);
    poll_burp();
    burp.log = QUOTA LINE("Backup resumed");
    assert_verdict("failed warning Hard quota exceeded");
    burp.log = QUOTA LINE("Backup resumed") LINE("  last good entry:    f:0009:/etc/motd")
        LINE("End of file in forward_past_entry()") LINE("error in backup phase 2")
            LINE("Backup failed");
    assert_verdict("failed warning Cannot resume after /etc/motd");
}

static void test_attempt_that_vanishes_unread_has_failed(void **state)
{
    poll_burp();
    burp.activity =
        "\"run_status\":\"running\",\"children\":[{\"backup\":2,\"action\":\"backup\"}]";
    assert_verdict("good ok ");
    burp.activity = "\"run_status\":\"idle\"";
    assert_verdict("failed warning burp deleted the attempt before its end could be read");
    back_up(88);
    assert_verdict("good ok ");
}

static void test_nothing_stored_counts_on_another_server(void **state)
{
    back_up(88);
    fail_attempt(QUOTA);
    poll_burp();
    restart();
    burp.unfinished = 0;
    burp.shift = -5;
    burp.files[1] = burp.files[2] = 3;
    assert_verdict("good ok ");
    assert_int_equal(record->evidence.figures.files, 3);
}

static void test_empty_storage_loses_nothing(void **state)
{
    fail_attempt(QUOTA);
    poll_burp();
    burp.unfinished = 0;
    restart();
    burp.first = 9;
    assert_verdict("never critical no finished backup");
    burp.first = 1;
    assert_verdict("failed warning Hard quota exceeded");
    assert_int_equal(questions, 1);
}

static void test_shrinking_is_reported_until_it_is_usual_even_with_keep_1(void **state)
{
    poll_burp();
    for (int i = 0; i < 3; i++) {
        back_up(1);
        burp.first = burp.last;
        assert_verdict("shrunk warning 1 file, usually 88");
        restart();
        assert_verdict("shrunk warning 1 file, usually 88");
    }
    back_up(1);
    assert_verdict("good ok ");
}

static void test_one_large_backup_and_a_tiny_client_are_no_shrinking(void **state)
{
    back_up(90);
    back_up(88);
    back_up(5000);
    back_up(44 + 1);
    assert_verdict("good ok ");
    for (int i = 0; i < 5; i++)
        back_up(19);
    back_up(1);
    assert_verdict("good ok ");
}

static void test_age_counts_from_the_end(void **state)
{
    burp.end = (int64_t)4 * DAY;
    assert_verdict_at(timestamp_of(1) + burp.end, "good ok ");
    assert_verdict_at(timestamp_of(1) + burp.end + CRIT + 1, "old critical older than 3 days");
    burp.start = burp.end - 60;
    back_up(88);
    assert_verdict_at(timestamp_of(2) + burp.end, "old critical older than 3 days");
    burp.log = QUOTA LINE("Backup resumed");
    back_up(88);
    assert_verdict_at(timestamp_of(3) + burp.end, "good ok ");
}

static void test_client_that_cannot_be_asked_about_is_unknown_until_it_can(void **state)
{
    poll_burp();
    back_up(88);
    burp.fails = true;
    assert_verdict("unknown unknown cannot list its backups: too slow");
    burp.fails = false;
    assert_verdict("good ok ");
}

static void test_old_backups_on_remounted_storage_do_not_mend_a_failure(void **state)
{
    back_up(88);
    poll_burp();
    burp.first = 9;
    burp.unfinished = 1;
    burp.log = QUOTA;
    burp.shift = (int64_t)10 * DAY;
    assert_verdict("failed critical Hard quota exceeded");
    burp.first = 1;
    burp.unfinished = 0;
    burp.shift = 0;
    assert_verdict("failed warning Hard quota exceeded");
}

static void test_failure_outlives_a_deletion_while_the_worker_is_stopped(void **state)
{
    back_up(88);
    fail_attempt(QUOTA);
    poll_burp();
    restart();
    burp.unfinished = 0;
    burp.last--;
    assert_verdict("failed warning Hard quota exceeded");
}

static void test_attempt_that_is_seen_while_it_is_deleted_has_failed(void **state)
{
    burp.activity = "\"run_status\":\"running\"";
    fail_attempt(LINE("Backup started"));
    assert_verdict("running ok ");
    burp.activity = "\"run_status\":\"idle\"";
    burp.unlinked = true;
    poll_burp();
    burp.unfinished = 0;
    assert_verdict("failed warning burp deleted the attempt before its end could be read");
    back_up(88);
    assert_verdict("good ok ");
}

static void test_backup_made_while_the_worker_is_stopped_is_compared_even_with_keep_1(void **state)
{
    poll_burp();
    restart();
    back_up(1);
    burp.first = burp.last;
    assert_verdict("shrunk warning 1 file, usually 88");
}

static void test_earlier_backup_that_was_unreadable_is_read_again(void **state)
{
    back_up(1);
    burp.unreadable = 1;
    poll_burp();
    burp.unreadable = 0;
    assert_verdict("shrunk warning 1 file, usually 88");
}

static void test_long_log_keeps_its_start_and_its_end(void **state)
{
    blob_t *log = blob_of(bytes_of("first\n"));
    for (int i = 0; i < 1000; i++)
        blob_add(log, bytes_of("WARNING: a file\n"));
    blob_add(log, bytes_of("last\n"));
    blob_t *shorter = backup_log_shorten(blob_bytes(log), 40);
    assert_bytes(blob_bytes(shorter),
                 "first\n(burpmq has left out 15983 bytes here)\nWARNING: a file\nlast\n");
    blob_release(&shorter);
    blob_release(&log);
}

/* Does what a letter of a story stands for. */
static void act(char letter, health_limits_t *limits, bool *is_listed)
{
    switch (letter) {
    case 'b': /* a backup as usual */
    case 's': /* a shrunk one */
        back_up(letter == 'b' ? 88 : 1);
        break;
    case 'f':
        fail_attempt(QUOTA);
        break;
    case 'g': /* the backups' age is good */
    case 'w': /* it deserves a warning */
    case 'c': /* it is critical */
        *limits = (health_limits_t){letter == 'g' ? START : WARN, letter == 'c' ? CRIT : START, 50};
        break;
    default:
        *is_listed = letter == '+';
    }
}

/* The events of that type which a new worker tells. It looks at each dot of the story. */
static events_t told_of(event_type_t type, const char *story)
{
    tear_down(NULL);
    set_up(NULL);
    static const settings_t settings = {.worker.server = "default"};
    announcer_t announcer = {&settings, .changes = &changes};
    announcer_start(&announcer);
    journal_t *journal = announcer.journal;
    journal_open(journal, &(journal_head_t){0});
    health_limits_t limits = {START, START, 50};
    for (bool is_listed = true; *story; story++) {
        if (*story != '.') {
            act(*story, &limits, &is_listed);
            continue;
        }
        poll_burp();
        (void)!news_of_listing(journal, record, is_listed);
        (void)!news_of_backups(journal, record, false);
        (void)!news_of_health(journal, record, &limits);
        journal_note_list(journal, SECONDS(60), now);
    }
    events_t told = {0};
    const events_t *recent = journal_recent(journal, &(int64_t){0});
    for (size_t i = 0; i < recent->count; i++)
        if (recent->items[i]->type == type)
            events_add(&told, recent->items[i]);
    announcer_stop(&announcer);
    return told;
}

static size_t count_with_id(const events_t *events, const event_t *event)
{
    size_t count = 0;
    for (size_t i = 0; i < events->count; i++)
        count += memcmp(events->items[i]->id, event->id, sizeof event->id) == 0;
    return count;
}

static void test_worker_that_looks_less_or_starts_later_gives_the_same_id(void **state)
{
    static const struct {
        event_type_t type;
        const char *watchful, *other;
    } stories[] = {
        {EVENT_HEALTH_CHANGED, ".f.b.b.", "f.bb."},
        {EVENT_HEALTH_CHANGED, ".s.s.", ".ss."},
        {EVENT_HEALTH_CHANGED, ".b.s.", ".bs."},
        {EVENT_HEALTH_CHANGED, ".s.s.b.b.", "s.sbb."},
        {EVENT_HEALTH_CHANGED, ".f.b.b.f.", "fbb.f."},
        {EVENT_HEALTH_CHANGED, ".w.f.", "w.f."},
        {EVENT_HEALTH_CHANGED, ".f.c.", "f.c."},
        {EVENT_CLIENT_REMOVED, "-.+.-.", ".-."},
    };
    for (size_t i = 0; i < COUNT_OF(stories); i++) {
        events_t all = told_of(stories[i].type, stories[i].watchful);
        events_t some = told_of(stories[i].type, stories[i].other);
        assert_int_equal(some.count, 1);
        if (count_with_id(&all, some.items[0]) != 1)
            fail_msg("%s and %s differ", stories[i].watchful, stories[i].other);
        events_clear(&all);
        events_clear(&some);
    }
}

static void test_same_change_has_another_id_each_time(void **state)
{
    static const struct {
        event_type_t type;
        const char *story;
        size_t count;
    } stories[] = {
        {EVENT_HEALTH_CHANGED, ".f.bb.f.b.f.bb.", 6},
        {EVENT_HEALTH_CHANGED, ".w.g.w.c.w.c.f.g.c.g.", 10},
        {EVENT_CLIENT_REMOVED, ".-.+.-.+.-.", 3},
        {EVENT_CLIENT_ADDED, "-.+.-.+.-.+.", 3},
    };
    for (size_t i = 0; i < COUNT_OF(stories); i++) {
        events_t told = told_of(stories[i].type, stories[i].story);
        assert_int_equal(told.count, stories[i].count);
        for (size_t j = 0; j < told.count; j++)
            assert_int_equal(count_with_id(&told, told.items[j]), 1);
        events_clear(&told);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_quiet_client_costs_no_question_even_after_a_restart),
        TEST(test_failure_outlives_its_attempt_a_restart_and_a_retry),
        TEST(test_deleting_a_good_backup_does_not_mend_a_failure),
        TEST(test_resumed_attempt_that_fails_again_has_its_new_cause),
        TEST(test_attempt_that_vanishes_unread_has_failed),
        TEST(test_nothing_stored_counts_on_another_server),
        TEST(test_empty_storage_loses_nothing),
        TEST(test_shrinking_is_reported_until_it_is_usual_even_with_keep_1),
        TEST(test_one_large_backup_and_a_tiny_client_are_no_shrinking),
        TEST(test_age_counts_from_the_end),
        TEST(test_client_that_cannot_be_asked_about_is_unknown_until_it_can),
        TEST(test_old_backups_on_remounted_storage_do_not_mend_a_failure),
        TEST(test_failure_outlives_a_deletion_while_the_worker_is_stopped),
        TEST(test_attempt_that_is_seen_while_it_is_deleted_has_failed),
        TEST(test_backup_made_while_the_worker_is_stopped_is_compared_even_with_keep_1),
        TEST(test_earlier_backup_that_was_unreadable_is_read_again),
        TEST(test_long_log_keeps_its_start_and_its_end),
        TEST(test_worker_that_looks_less_or_starts_later_gives_the_same_id),
        TEST(test_same_change_has_another_id_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
