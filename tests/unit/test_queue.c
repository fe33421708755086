#include "tests/unit/unit.h"

#include "worker/fetch/queue.h"

enum { ITEMS_MAX = 10001 };

static queue_t *queue;
static flow_t flows[2];
static queue_item_t items[ITEMS_MAX];
static size_t item_count;

static int set_up(void **state)
{
    queue = queue_new();
    memset(flows, 0, sizeof flows);
    item_count = 0;
    return 0;
}

static int tear_down(void **state)
{
    queue_destroy(&queue);
    return 0;
}

/* Returns the last. */
static queue_item_t *push(size_t flow, int count, priority_t priority, lane_t lane)
{
    for (; count; count--) {
        items[item_count] =
            (queue_item_t){&flows[flow], priority, lane, priority != PRIORITY_WORKER};
        queue_push(queue, &items[item_count++], false);
    }
    return &items[item_count - 1];
}

static queue_item_t *pop(lanes_t lanes)
{
    queue_item_t *item = queue_peek(queue, lanes);
    if (item) {
        queue_take_turn(queue, lanes);
        queue_remove(queue, item);
    }
    return item;
}

static int turn_of(const queue_item_t *wanted)
{
    int turn = 1;
    for (queue_item_t *item; (item = pop(ALL_LANES)) != wanted; turn++)
        assert_non_null(item);
    return turn;
}

static void test_flood_from_one_caller_does_not_delay_another(void **state)
{
    push(0, 10000, PRIORITY_INTERACTIVE, LANE_PLAIN);
    assert_int_equal(turn_of(push(1, 1, PRIORITY_INTERACTIVE, LANE_PLAIN)), 2);
}

static void test_interactive_request_overtakes_background_ones(void **state)
{
    push(0, 500, PRIORITY_BACKGROUND, LANE_PLAIN);
    assert_int_equal(turn_of(push(0, 1, PRIORITY_INTERACTIVE, LANE_PLAIN)), 1);
}

static void test_background_request_progresses_under_a_flood(void **state)
{
    push(0, 500, PRIORITY_INTERACTIVE, LANE_PLAIN);
    assert_int_equal(turn_of(push(1, 1, PRIORITY_BACKGROUND, LANE_PLAIN)), 8);
}

static void test_workers_own_query_goes_first_and_is_not_counted(void **state)
{
    push(0, 5, PRIORITY_INTERACTIVE, LANE_HEAVY);
    queue_item_t *own = push(1, 1, PRIORITY_WORKER, LANE_HEAVY);
    assert_int_equal(queue_size(queue), 5);
    assert_int_equal(turn_of(own), 1);
}

static void test_browse_is_passed_over_where_it_may_not_run(void **state)
{
    queue_item_t *browse = push(0, 1, PRIORITY_INTERACTIVE, LANE_HEAVY);
    queue_item_t *small = push(0, 1, PRIORITY_INTERACTIVE, LANE_PLAIN);
    assert_ptr_equal(pop(LANE(PLAIN)), small);
    assert_null(pop(LANE(PLAIN)));
    assert_ptr_equal(pop(ALL_LANES), browse);
}

static void test_removed_item_never_has_a_turn(void **state)
{
    queue_remove(queue, push(0, 1, PRIORITY_INTERACTIVE, LANE_PLAIN));
    assert_int_equal(queue_size(queue), 0);
    assert_null(pop(ALL_LANES));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_flood_from_one_caller_does_not_delay_another),
        TEST(test_interactive_request_overtakes_background_ones),
        TEST(test_background_request_progresses_under_a_flood),
        TEST(test_workers_own_query_goes_first_and_is_not_counted),
        TEST(test_browse_is_passed_over_where_it_may_not_run),
        TEST(test_removed_item_never_has_a_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
