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

static bool on_listed(void *arg, const json_t *news, nanos_t asked_at, nanos_t at)
{
    return true;
}

static void on_reread(void *arg, bytes_t burp_client, const fetch_result_t *result, nanos_t at)
{
}

static void on_beat(void *arg, nanos_t at)
{
}

static int set_up(void **state)
{
    now = SECONDS(1000);
    context = (context_t){settings = settings_defaults()};
    pool = pool_new(&context, now);
    fetcher = fetcher_new();
    list = client_list_new(pool, fetcher);
    client_list_set_observer(list, (list_observer_t){on_listed, on_reread, on_beat});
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
        now += MILLISECONDS(1);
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
    assert_upkeep(1, "c: ");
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
    assert_upkeep(1, "c: ");
    assert_true(offer(
        first, LIST(ROW("a", "running", 1) "," ROW("we:ird", "idle", 1) "," ROW("z", "idle", 1))));
    assert_upkeep(9, "c:a c:z ");
    load_for(SECONDS(9));
    assert_upkeep(9, "c: c: c:a c:z "); /* the first poll has been queued for a while */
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

static void test_endless_sweep_leaves_turns_for_others(void **state)
{
    static const fetch_handlers_t unheard = {0};
    start_children(2);
    assert_upkeep(1, "c: ");
    assert_true(offer(first, LIST(ROW("a", "running", 1) "," ROW("b", "idle", 1))));
    flow_t flow = {0};
    waiter_t *waiter;
    client_list_update(list, now);
    fetch(fetcher,
          &(fetch_spec_t){{QUERY_CLIENT, bytes_of("x")},
                          now,
                          &flow,
                          PRIORITY_INTERACTIVE,
                          LANE_UPKEEP,
                          FOR_UPKEEP,
                          .handlers = &unheard},
          &waiter, now);
    assert_upkeep(1, "c:a ");
    client_list_update(list, now);
    assert_ptr_equal(queue_peek(fetcher_queue(fetcher), LANE(UPKEEP))->flow, &flow);
    fetch_cancel(&waiter);
}

static bool offer_rows(size_t clients, const char *status)
{
    blob_t *text = blob_of(bytes_of("{\"clients\":["));
    for (size_t i = 0; i < clients; i++) {
        char row[80];
        sprintf(row, "%s" ROW("c%05zu", "%s", 1), i ? "," : "", i, status);
        blob_add(text, bytes_of(row));
    }
    blob_add(text, bytes_of("]}"));
    bool accepted = client_list_accept(list, client_list_primary(list), text, ++now);
    blob_release(&text);
    return accepted;
}

static bool offer_fleet(size_t clients)
{
    return offer_rows(clients, "idle");
}

/* Runs the scheduler with nobody asking, and counts the times that burp would begin to rescan. */
static int count_rescans(nanos_t duration)
{
    int rescans = 0;
    for (nanos_t until = now + duration; now < until;) {
        now += MILLISECONDS(100);
        scheduler_dispatch(scheduler, now);
        CHILDREN_FOREACH(child, pool) {
            nanos_t idle = child_is_free(child) ? now - child_since(child) : 0;
            rescans += idle >= SECONDS(1) && idle < MILLISECONDS(1100);
            if (monitor_of(child)->state == FAKE_ASKED) {
                fake_emit(monitor_of(child), MONITOR_BEGAN, (bytes_t){0}, now);
                fake_emit(monitor_of(child), MONITOR_BODY, bytes_of("{\"warning\":\"no\"}"), now);
                fake_emit(monitor_of(child), MONITOR_ENDED, (bytes_t){0}, now);
            }
        }
    }
    return rescans;
}

static void test_large_fleet_is_rescanned_by_one_child_at_a_time_until_it_is_small(void **state)
{
    start_children(5);
    assert_true(offer_fleet(10000));
    assert_in_range(count_rescans(SECONDS(120)), 9, 10);
    assert_true(offer_fleet(10000));
    assert_true(offer_fleet(1000));
    count_rescans(SECONDS(2));
    CHILDREN_FOREACH(child, pool)
        assert_true(child == client_list_primary(list) || now - child_since(child) >= SECONDS(1));
}

static void await_successor(void)
{
    for (const child_t *primary = client_list_primary(list); client_list_primary(list) == primary;)
        load_for(MILLISECONDS(100));
}

static void test_rest_in_a_large_fleet_is_no_proof_that_a_client_has_gone(void **state)
{
    start_children(2);
    assert_true(offer_fleet(3000));
    await_successor();
    assert_true(offer_fleet(3001));
    await_successor();
    assert_false(offer_fleet(3000));
    load_for(MILLISECONDS(100));
    assert_true(client_list_primary(list) == second && client_list_is_current(list, now));
    await_successor();
    assert_true(offer_fleet(3001));
    await_successor();
    assert_true(offer_fleet(3000));
}

#define WITHOUT LIST(ROW("a", "idle", 1))
#define WITH LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 1))

static void assert_rest_does_not_undo(const char *before, const char *after)
{
    start_children(2);
    assert_true(offer(first, before) && offer(first, after));
    await_successor();
    assert_false(offer(second, before));
    assert_true(child_expires_at(second) <= now);
    load_for(MILLISECONDS(100));
    assert_true(offer(first, after));

    await_successor();
    assert_true(offer(second, after));
    await_successor();
    assert_true(offer(first, before)); /* it has known of the change, so this is another */
}

static void test_spoilt_rest_does_not_take_a_new_client_off_the_list(void **state)
{
    assert_rest_does_not_undo(WITHOUT, WITH);
}

static void test_spoilt_rest_does_not_bring_a_removed_client_back(void **state)
{
    assert_rest_does_not_undo(WITH, WITHOUT);
}

static void test_rest_is_enough_to_show_that_an_old_client_has_gone(void **state)
{
    start_children(2);
    assert_true(offer(first, WITHOUT) && offer(first, WITH));
    await_successor();
    assert_true(offer(second, LIST(ROW("b", "idle", 1))));
}

static void test_spoilt_rest_does_not_deny_a_new_client(void **state)
{
    start_children(2);
    assert_true(offer(first, WITHOUT) && offer(first, WITH));
    await_successor();
    assert_true(client_list_confirm_absence(list, second, bytes_of("a"), now));
    assert_false(client_list_confirm_absence(list, second, bytes_of("b"), now));
    assert_true(client_list_is_resting(list, second) && child_expires_at(second) <= now);
}

static const child_t *primary_after(const child_t *child, const char *asked, const char *reply)
{
    client_list_notice_client(list, child, bytes_of(asked), bytes_of(reply));
    client_list_update(list, now);
    return client_list_primary(list);
}

static void test_only_a_child_that_knows_more_takes_over_at_once(void **state)
{
    start_children(2);
    assert_true(offer(first, WITH) && offer(first, WITHOUT));
    assert_ptr_equal(primary_after(second, "a", WITHOUT), first);
    assert_ptr_equal(primary_after(second, "\xe1", WITHOUT), first);
    assert_ptr_equal(primary_after(second, "b", LIST(ROW("b", "idle", 1))), first);
    assert_ptr_equal(primary_after(second, "hidden", LIST("{\"name\":\"hidden\"}")), first);
    assert_ptr_equal(primary_after(second, "new", LIST(ROW("new", "idle", 1))), second);
}

static void test_large_fleet_is_rescanned_as_soon_as_its_backups_have_ended(void **state)
{
    start_children(2);
    assert_true(offer_rows(3000, "running"));
    load_for(MILLISECONDS(100));
    assert_false(client_list_is_resting(list, second));
    assert_true(offer_rows(3000, "idle"));
    load_for(MILLISECONDS(100));
    assert_true(client_list_is_resting(list, second));
    load_for(SECONDS(3));
    assert_true(client_list_primary(list) == second && !client_list_is_resting(list, first));
}

static void test_costly_children_start_one_at_a_time(void **state)
{
    settings->global.pool = 3;
    pool_set_costly(pool, true);
    pool_tick(pool, now);
    fake_emit(TAILQ_FIRST(&fake_monitors), MONITOR_GREETED, (bytes_t){0}, now);
    pool_tick(pool, now);
    assert_int_equal(context.metrics.children_started, 1);
    fake_emit(TAILQ_FIRST(&fake_monitors), MONITOR_READY, (bytes_t){0}, now);
    pool_tick(pool, now);
    assert_int_equal(context.metrics.children_started, 2);
    pool_set_costly(pool, false);
    pool_tick(pool, now);
    assert_int_equal(context.metrics.children_started, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_large_fleet_is_rescanned_by_one_child_at_a_time_until_it_is_small),
        TEST(test_endless_sweep_leaves_turns_for_others),
        TEST(test_rest_in_a_large_fleet_is_no_proof_that_a_client_has_gone),
        TEST(test_large_fleet_is_rescanned_as_soon_as_its_backups_have_ended),
        TEST(test_spoilt_rest_does_not_take_a_new_client_off_the_list),
        TEST(test_spoilt_rest_does_not_bring_a_removed_client_back),
        TEST(test_spoilt_rest_does_not_deny_a_new_client),
        TEST(test_rest_is_enough_to_show_that_an_old_client_has_gone),
        TEST(test_only_a_child_that_knows_more_takes_over_at_once),
        TEST(test_costly_children_start_one_at_a_time),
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
