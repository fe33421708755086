#include "tests/unit/unit.h"

#include "worker/fetch/client_list.h"

#define ROW(name, status, number) \
    "{\"name\":\"" name "\",\"run_status\":\"" status "\",\"backups\":[{\"number\":" #number "}]}"
#define LIST(rows) "{\"clients\":[" rows "]}"

static seats_t seats;
static seat_t *const first = &seats.at[0], *const second = &seats.at[1];
static client_list_t *client_list;
static nanos_t now;

static int set_up(void **state)
{
    now = SECONDS(1000);
    seats.count = 2;
    for (size_t i = 0; i < seats.count; i++)
        seats.at[i] = (seat_t){.state = SEAT_READY,
                               .serial = i + 1,
                               .expires_at = NEVER,
                               .idle_since = now,
                               .scanned_at = now};
    client_list = client_list_new(&seats);
    client_list_tick(client_list, now);
    return 0;
}

static int tear_down(void **state)
{
    client_list_destroy(&client_list);
    return 0;
}

/* Lets time pass, with every child that isn't resting kept busy. */
static void load_for(nanos_t duration)
{
    for (nanos_t until = now + duration; now < until;) {
        now += MILLISECONDS(100);
        SEATS_FOREACH(seat, &seats)
            if (!seat->resting)
                seat->idle_since = now;
        client_list_tick(client_list, now);
    }
}

static bool offer(seat_t *seat, const char *list)
{
    blob_t *reply = blob_of(bytes_of(list));
    bool accepted = client_list_accept(client_list, seat, reply, ++now);
    blob_release(&reply);
    return accepted;
}

static void lose_first(void)
{
    first->state = SEAT_EMPTY;
    client_list_tick(client_list, now);
    assert_ptr_equal(client_list_primary(client_list), second);
}

static void test_list_stays_available_and_current_under_load(void **state)
{
    for (int i = 0; i < 600; i++) {
        load_for(MILLISECONDS(100));
        assert_true(client_list_may_list(client_list, now) &&
                    !client_list_primary(client_list)->resting);
        assert_true(now - client_list_primary(client_list)->scanned_at < SECONDS(11));
    }
}

static void test_only_child_rests_once_the_list_is_wanted(void **state)
{
    seats.count = 1;
    load_for(SECONDS(60));
    assert_true(!first->resting && !client_list_may_list(client_list, now));
    client_list_want(client_list, now);
    load_for(MILLISECONDS(100));
    assert_true(first->resting);
    load_for(MILLISECONDS(2200));
    assert_true(!first->resting && client_list_may_list(client_list, now));
}

static void test_new_primary_rereads_a_row_that_differs(void **state)
{
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 2))));
    lose_first();
    assert_false(offer(second, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 1))));
    assert_false(client_list_may_list(client_list, now));
    query_t reread;
    assert_true(client_list_next_reread(client_list, &reread, now));
    assert_bytes(reread.client, "b");
    assert_true(client_list_may_list(client_list, now));
    assert_true(offer(second, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 2))));
}

static void test_new_primary_that_may_have_missed_a_client_rests_first(void **state)
{
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("new", "idle", 1))));
    lose_first();
    assert_false(offer(second, LIST(ROW("a", "idle", 1))));
    assert_true(second->resting && !client_list_may_list(client_list, now));
    load_for(SECONDS(5));
    assert_true(client_list_may_list(client_list, now));
}

static void test_child_that_lacks_a_listed_client_is_not_believed(void **state)
{
    assert_true(offer(first, LIST(ROW("new", "idle", 1))));
    assert_true(client_list_confirm_absence(client_list, second, bytes_of("nobody"), now));
    assert_false(second->resting);
    assert_false(client_list_confirm_absence(client_list, second, bytes_of("new"), now));
    assert_true(second->resting);
}

static void test_every_row_is_reread_while_a_backup_runs(void **state)
{
    assert_true(offer(
        first, LIST(ROW("a", "running", 1) "," ROW("we:ird", "idle", 1) "," ROW("z", "idle", 1))));
    load_for(SECONDS(9));
    char asked[64] = "";
    for (query_t reread; client_list_next_reread(client_list, &reread, now);)
        sprintf(asked + strlen(asked), "c:%.*s ", BYTES_ARGS(reread.client));
    assert_string_equal(asked, "c: c:a c:z ");
    assert_false(second->resting);
}

static void test_rows_are_reread_as_soon_as_a_backup_is_seen(void **state)
{
    assert_true(offer(first, LIST(ROW("a", "idle", 1))));
    load_for(SECONDS(1));
    assert_true(offer(first, LIST(ROW("a", "running", 1))));
    load_for(MILLISECONDS(100));
    query_t reread;
    assert_true(client_list_next_reread(client_list, &reread, now));
    assert_bytes(reread.client, "a");
}

static void test_rest_is_not_trusted_if_backups_turn_out_to_have_been_running(void **state)
{
    seats.count = 1;
    assert_true(offer(first, LIST(ROW("a", "idle", 1) "," ROW("b", "idle", 1))));
    load_for(SECONDS(60));
    client_list_want(client_list, now);
    load_for(SECONDS(3));
    assert_false(offer(first, LIST(ROW("a", "running", 1) "," ROW("b", "idle", 1))));
    query_t reread;
    for (int row = 0; row < 2; row++) {
        assert_false(client_list_may_list(client_list, now));
        assert_true(client_list_next_reread(client_list, &reread, now) &&
                    reread.kind == QUERY_CLIENT);
    }
    assert_true(client_list_may_list(client_list, now));
    assert_true(offer(first, LIST(ROW("a", "running", 1) "," ROW("b", "idle", 2))));
}

static void test_primary_keeps_its_place_for_a_slow_list_but_not_an_overdue_one(void **state)
{
    first->attempt =
        &(attempt_t){.lane = LANE_LISTING, .begun = true, .overdue_at = now + SECONDS(15)};
    load_for(SECONDS(14));
    assert_ptr_equal(client_list_primary(client_list), first);
    assert_true(offer(first, LIST(ROW("a", "running", 1))));
    load_for(SECONDS(2));
    assert_ptr_equal(client_list_primary(client_list), second);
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
