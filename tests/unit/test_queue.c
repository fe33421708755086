#include "tests/unit/unit.h"

#include "worker/session/caller.h"

enum { ALL_LANES = (1 << LANE_COUNT) - 1 };

static books_t books;
static queue_t *queue;
static caller_t *callers[2];

static int set_up(void **state)
{
    queue = queue_new();
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        callers[i] = caller_new(i, &books, NULL, NULL);
    return 0;
}

static int tear_down(void **state)
{
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        TAILQ_FOREACH_SAFE(request, &callers[i]->requests, in_caller)
            caller_drop(request);
        caller_destroy(&callers[i]);
    }
    queue_destroy(&queue);
    return 0;
}

/* Returns the last. */
static request_t *push(size_t caller, int count, bool background, lane_t lane)
{
    request_t *request = NULL;
    while (count--) {
        request = caller_add(callers[caller],
                             &(message_t){.priority = message_priority(background)}, NULL, 0);
        request->lane = lane;
        queue_push(queue, request, false);
    }
    return request;
}

static int turn_of(const request_t *wanted)
{
    int turn = 1;
    for (request_t *request; (request = queue_pop(queue, ALL_LANES)) != wanted; turn++)
        assert_non_null(request);
    return turn;
}

static void test_flood_from_one_caller_does_not_delay_another(void **state)
{
    push(0, 10000, false, LANE_PLAIN);
    assert_int_equal(turn_of(push(1, 1, false, LANE_PLAIN)), 2);
}

static void test_interactive_request_overtakes_background_ones(void **state)
{
    push(0, 500, true, LANE_PLAIN);
    assert_int_equal(turn_of(push(0, 1, false, LANE_PLAIN)), 1);
}

static void test_background_request_progresses_under_a_flood(void **state)
{
    push(0, 500, false, LANE_PLAIN);
    assert_int_equal(turn_of(push(1, 1, true, LANE_PLAIN)), 8);
}

static void test_browse_is_passed_over_where_it_may_not_run(void **state)
{
    request_t *browse = push(0, 1, false, LANE_HEAVY);
    request_t *small = push(0, 1, false, LANE_PLAIN);
    assert_ptr_equal(queue_pop(queue, 1 << LANE_PLAIN), small);
    assert_null(queue_pop(queue, 1 << LANE_PLAIN));
    assert_ptr_equal(queue_pop(queue, ALL_LANES), browse);
}

static void test_removed_request_is_never_popped(void **state)
{
    queue_remove(queue, push(0, 1, false, LANE_PLAIN));
    assert_int_equal(queue_size(queue), 0);
    assert_null(queue_pop(queue, ALL_LANES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_flood_from_one_caller_does_not_delay_another, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_interactive_request_overtakes_background_ones, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_background_request_progresses_under_a_flood, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_browse_is_passed_over_where_it_may_not_run, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_removed_request_is_never_popped, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
