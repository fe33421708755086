#include "tests/unit/unit.h"

#include "client/cli/events/seen.h"

static void test_only_the_latest_are_remembered_and_in_order(void **state)
{
    const uint64_t last = 2 * SEEN_MAX + 5;
    seen_t *seen = seen_new();
    for (uint64_t digest = 1; digest <= last; digest++) {
        seen_add(seen, digest);
        seen_add(seen, digest);
    }
    assert_int_equal(seen_count(seen), SEEN_MAX);
    for (uint64_t digest = 0; digest <= last + 1; digest++)
        assert_int_equal(seen_has(seen, digest), digest > last - SEEN_MAX && digest <= last);
    assert_int_equal(seen_at(seen, 0), last - SEEN_MAX + 1);
    assert_int_equal(seen_at(seen, SEEN_MAX - 1), last);
    seen_destroy(&seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_latest_are_remembered_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
