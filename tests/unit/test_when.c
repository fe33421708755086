#include "tests/unit/unit.h"

#include "client/cli/when.h"

#define PARIS "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1" /* its clocks change at midnight */

enum { NOW = 1798761600 /* 2027-01-01 00:00 UTC */, HOUR = 3600, DAY = 24 * HOUR };

static int64_t moment_in(const char *zone, const char *text)
{
    setenv("TZ", zone, 1);
    tzset();
    int64_t moment;
    problem_t problem;
    if (!when_parse(text, NOW, &moment, &problem))
        fail_msg("%s", problem.text);
    return moment;
}

static void assert_refused(const char *text, const char *reason)
{
    problem_t problem;
    assert_false(when_parse(text, NOW, &(int64_t){0}, &problem));
    assert_mentions(problem.text, reason);
}

static void test_an_age_counts_back_from_now(void **state)
{
    assert_int_equal(moment_in(PARIS, "12h"), NOW - 12 * HOUR);
    assert_int_equal(moment_in(PARIS, "1.5d"), NOW - 36 * HOUR);
    assert_int_equal(moment_in(PARIS, "2w"), NOW - 14 * DAY);
    assert_int_equal(moment_in(PARIS, "5000w"), 0);
}

static void test_a_date_is_in_local_time(void **state)
{
    assert_int_equal(moment_in("UTC0", "2026-12-31"), NOW - DAY);
    assert_int_equal(moment_in(PARIS, "2026-12-31"), NOW - DAY - HOUR);
    assert_int_equal(moment_in(PARIS, "2026-12-31 14:30"), NOW - 10 * HOUR - 30 * 60);
    assert_int_equal(moment_in(PARIS, "2026-12-31T14:30:05"), NOW - 10 * HOUR - 30 * 60 + 5);
    assert_int_equal(moment_in(PARIS, "2026-07-01"), moment_in("UTC0", "2026-06-30 22:00"));
    assert_int_equal(moment_in(PARIS, "1970-01-01"), 0);
}

static void test_a_time_that_comes_twice_is_the_first(void **state)
{
    assert_int_equal(moment_in(PARIS, "2026-10-25 02:30"), moment_in("UTC0", "2026-10-25 00:30"));
    assert_int_equal(moment_in(HAVANA, "2026-11-01"), moment_in("UTC0", "2026-11-01 04:00"));
}

static void test_a_day_without_a_midnight_starts_when_the_clocks_jump(void **state)
{
    assert_int_equal(moment_in(HAVANA, "2026-03-08"), moment_in("UTC0", "2026-03-08 05:00"));
}

static void test_a_mistake_is_named(void **state)
{
    assert_refused("30", "with its unit");
    assert_refused("20260131", "with its unit");
    assert_refused("2026-02-29", "does not exist");
    assert_refused("2026-13-01", "does not exist");
    assert_refused("2026-01-31 24:00", "does not exist");
    assert_refused("2026-01-31 10:00:60", "does not exist");
    assert_refused("2027-01-03", "in the future");
    const char *others[] = {"", "yesterday", "-3d", "31-01-26", "2026-01", "2026-01-31T10:00Z"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_refused(others[i], "must be a date such as");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_age_counts_back_from_now),
        cmocka_unit_test(test_a_date_is_in_local_time),
        cmocka_unit_test(test_a_time_that_comes_twice_is_the_first),
        cmocka_unit_test(test_a_day_without_a_midnight_starts_when_the_clocks_jump),
        cmocka_unit_test(test_a_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
