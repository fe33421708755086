/* The list of clients, with the real pool and scheduler over fake children. */
#include "tests/unit/unit.h"

#include "tests/sim/fakes.h"
#include "worker/fetch/scheduler.h"

#define ROW(name, status, number) \
    "{\"name\":\"" name "\",\"run_status\":\"" status "\",\"backups\":[{\"number\":" #number "}]}"
#define LIST(rows) "{\"clients\":[" rows "]}"

static settings_t *settings;
static context_t context;
static pool_t *pool;
static fetcher_t *fetcher;
static client_list_t *list;
static scheduler_t *scheduler;
static child_t *first, *second;
static nanos_t now;

static monitor_t *monitor_of(const child_t *child)
{
    return (monitor_t *)child_monitor(child);
}

static void start_children(int64_t count)
{
    settings->global.pool = count;
    for (int i = 0; i < count; i++) {
        pool_tick(pool, now);
        fake_emit(TAILQ_LAST(&fake_monitors, fake_monitors), MONITOR_READY, (bytes_t){0}, now);
    }
    first = pool_next(pool, NULL);
    second = pool_next(pool, first);
    client_list_update(list, now);
}

static int set_up(void **state)
{
    now = SECONDS(1000);
    context = (context_t){settings = settings_defaults()};
    pool = pool_new(&context, now);
    fetcher = fetcher_new();
    list = client_list_new(pool, fetcher);
    scheduler = scheduler_new(&context, pool, fetcher, list);
    return 0;
}

static int tear_down(void **state)
{
    client_list_destroy(&list);
    scheduler_destroy(&scheduler);
    fetcher_destroy(&fetcher);
    pool_destroy(&pool);
    settings_destroy(&settings);
    return 0;
}

/* Lets time pass, with every idle child that isn't resting kept busy. */
static void load_for(nanos_t duration)
{
    for (nanos_t until = now + duration; now < until;) {
        now += MILLISECONDS(100);
        CHILDREN_FOREACH(child, pool)
            if (child_is_free(child) && !client_list_is_resting(list, child))
                child_release(child, now);
        client_list_update(list, now);
    }
}

static bool offer(child_t *child, const char *text)
{
    blob_t *reply = blob_of(bytes_of(text));
    bool accepted = client_list_accept(list, child, reply, ++now);
    blob_release(&reply);
    return accepted;
}

/* Answers up to `count` queries of the list's own, and checks that they were these. */
static void assert_upkeep(int count, const char *wanted)
{
    char asked[64] = "";
    for (attempt_t *attempt; count-- && (client_list_update(list, now),
                                         attempt = attempt_start(fetcher, LANE(UPKEEP), now));) {
        sprintf(asked + strlen(asked), "c:%.*s ", BYTES_ARGS(attempt->query->client));
        attempt_deliver(attempt, (fetch_result_t){STATUS_OK}, now);
        attempt_end(&attempt);
    }
    assert_string_equal(asked, wanted);
}

static void lose_first(void)
{
    fake_emit(monitor_of(first), MONITOR_FAILED, (bytes_t){0}, now);
    client_list_update(list, now);
    assert_ptr_equal(client_list_primary(list), second);
}

static void test_list_stays_available_and_current_under_load(void **state)
{
    start_children(2);
    nanos_t changed_at = now;
    const child_t *primary = first;
    for (int i = 0; i < 600; i++) {
        load_for(MILLISECONDS(100));
        if (client_list_primary(list) != primary)
            changed_at = now;
        primary = client_list_primary(list);
        assert_true(client_list_is_current(list, now) && !client_list_is_resting(list, primary));
        assert_true(now - changed_at < SECONDS(11));
    }
}

static void test_only_child_rests_once_the_list_is_wanted(void **state)
{
    start_children(1);
    load_for(SECONDS(60));
    assert_true(!client_list_is_resting(list, first) && !client_list_is_current(list, now));
    client_list_want(list, now);
    load_for(MILLISECONDS(100));
    assert_true(client_list_is_resting(list, first));
    load_for(MILLISECONDS(2200));
    assert_true(!client_list_is_resting(list, first) && client_list_is_current(list, now));
}

static void test_new_primary_rereads_a_row_that_differs(void **state)
{
    start_children(2);
    assert_upkeep(1, "c: ");
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 2))));
    lose_first();
    assert_false(offer(second, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 1))));
    assert_false(client_list_is_current(list, now));
    assert_upkeep(1, "c:b ");
    assert_true(client_list_is_current(list, now));
    assert_true(offer(second, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 2))));
}

static void test_new_primary_that_may_have_missed_a_client_rests_first(void **state)
{
    start_children(2);
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("new", "idle", 1))));
    lose_first();
    assert_false(offer(second, LIST(ROW("a", "idle", 1))));
    assert_true(client_list_is_resting(list, second) && !client_list_is_current(list, now));
    load_for(SECONDS(5));
    assert_true(client_list_is_current(list, now));
}

static void test_child_that_lacks_a_listed_client_is_not_believed(void **state)
{
    start_children(2);
    assert_true(offer(first, LIST(ROW("new", "idle", 1))));
    assert_true(client_list_confirm_absence(list, second, bytes_of("nobody"), now));
    assert_false(client_list_is_resting(list, second));
    assert_false(client_list_confirm_absence(list, second, bytes_of("new"), now));
    assert_true(client_list_is_resting(list, second));
}

static void test_every_row_is_reread_while_a_backup_runs(void **state)
{
    start_children(2);
    assert_true(offer(
        first, LIST(ROW("a", "running", 1) "," ROW("we:ird", "idle", 1) "," ROW("z", "idle", 1))));
    assert_upkeep(1, "c: ");
    load_for(SECONDS(9));
    assert_upkeep(3, "c: c: c:a "); /* the first poll has been queued for 5 s */
    assert_upkeep(9, "c:z ");
    assert_false(client_list_is_resting(list, second));
}

static void test_rows_are_reread_as_soon_as_a_backup_is_seen(void **state)
{
    start_children(2);
    assert_upkeep(1, "c: ");
    assert_true(offer(first, LIST(ROW("a", "idle", 1))));
    load_for(SECONDS(1));
    assert_true(offer(first, LIST(ROW("a", "running", 1))));
    load_for(MILLISECONDS(100));
    assert_upkeep(9, "c:a ");
}

static void test_rest_is_not_trusted_if_backups_turn_out_to_have_been_running(void **state)
{
    start_children(1);
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 1))));
    load_for(SECONDS(60));
    client_list_want(list, now);
    load_for(SECONDS(3));
    assert_false(offer(first, LIST(ROW("a", "running", 1) "," ROW("b", "idle", 1))));
    assert_null(
        attempt_start(fetcher, LANE(UPKEEP), now)); /* the poll that was queued is dropped */
    assert_upkeep(1, "c:a ");
    assert_false(client_list_is_current(list, now));
    assert_upkeep(1, "c:b ");
    assert_true(client_list_is_current(list, now));
    assert_true(offer(first, LIST(ROW("a", "running", 1) "," ROW("b", "idle", 2))));
}

static void test_primary_keeps_its_place_for_a_slow_list_but_not_an_overdue_one(void **state)
{
    start_children(2);
    scheduler_dispatch(scheduler, now);
    assert_string_equal(monitor_of(first)->query, "c:");
    fake_emit(monitor_of(first), MONITOR_BEGAN, (bytes_t){0}, now);
    load_for(SECONDS(14));
    assert_ptr_equal(client_list_primary(list), first);
    load_for(SECONDS(2));
    assert_ptr_equal(client_list_primary(list), second);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_list_stays_available_and_current_under_load),
        TEST(test_only_child_rests_once_the_list_is_wanted),
        TEST(test_primary_keeps_its_place_for_a_slow_list_but_not_an_overdue_one),
        TEST(test_new_primary_rereads_a_row_that_differs),
        TEST(test_new_primary_that_may_have_missed_a_client_rests_first),
        TEST(test_child_that_lacks_a_listed_client_is_not_believed),
        TEST(test_every_row_is_reread_while_a_backup_runs),
        TEST(test_rows_are_reread_as_soon_as_a_backup_is_seen),
        TEST(test_rest_is_not_trusted_if_backups_turn_out_to_have_been_running),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
