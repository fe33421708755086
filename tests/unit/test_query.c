#include "tests/unit/unit.h"

#include "proto/query.h"

static void test_each_query_has_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"c:\n", "c:"},
        {"c:web1", "c:web1"},
        {"c:j", "c:j"},
        {"c:web1 ", "c:web1 :"},
        {"c:web1:b:007", "c:web1:b:7"},
        {"c:web1:b:7:l:verify_stats\n", "c:web1:b:7:l:verify_stats"},
        {"c:web1:b:7:p:", "c:web1:b:7:p:"},
        {"c:web1:b:7:p:///", "c:web1:b:7:p:/"},
        {"c:web1:b:7:p:*", "c:web1:b:7:p:*"},
        {"c:web1:b:7:p:C:/Users//", "c:web1:b:7:p:C:/Users"},
        {"c:web1:b:7:p:/a:j:pretty-print-on", "c:web1:b:7:p:/a:j:pretty-print-on"},
        {"c:web1:b:7:p:/dir ", "c:web1:b:7:p:/dir /"},
        {"c:web1:b:7:p:/dir\n\n", "c:web1:b:7:p:/dir\n/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char buffer[QUERY_TEXT_SIZE];
        query_t query;
        problem_t problem;
        assert_true(query_parse(&query, bytes_of(cases[i][0]), &problem));
        bytes_t text = query_format(&query, buffer);
        assert_bytes(text, cases[i][1]);

        query_t moved = query_within(&query, text);
        assert_true(bytes_equal(moved.client, query.client) && bytes_equal(moved.log, query.log) &&
                    bytes_equal(moved.path, query.path));
    }
}

static void test_what_burp_would_misread_is_refused(void **state)
{
    static const char *const cases[] = {
        "",
        "\n",
        "garbage",
        "b:1",
        "j:pretty-print-on",
        "c:x:j:pretty-print-on",
        "c::b:1",
        "c:x:",
        "c:we:ird",
        "c:x\nc:",
        "c:x:b:",
        "c:x:b:0",
        "c:x:b:2x",
        "c:x:b:-1",
        "c:x:b:2147483648",
        "c:x:b:99999999999999999999999",
        "c:x:b:1:j:x",
        "c:x:b:1:l:foo",
        "c:x:b:1:l:backup:j:x",
        "c:x:b:1:p:*.txt",
        "c:x:p:/",
        " c:",
    };
    query_t query;
    problem_t problem;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (query_parse(&query, bytes_of(cases[i]), &problem))
            fail_msg("%s", cases[i]);
    assert_false(query_parse(&query, (bytes_t){"c:x\0y", 5}, &problem));
}

static void test_longest_query_fits_its_buffer(void **state)
{
    static char text[QUERY_MAX + 1] = "c:x:b:1:p:", buffer[QUERY_TEXT_SIZE];
    memset(text + 10, ' ', sizeof text - 10);
    query_t query;
    problem_t problem;
    assert_false(query_parse(&query, (bytes_t){text, QUERY_MAX + 1}, &problem));
    assert_true(query_parse(&query, (bytes_t){text, QUERY_MAX}, &problem));
    assert_int_equal(query_format(&query, buffer).size, QUERY_MAX + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_query_has_one_spelling),
        cmocka_unit_test(test_what_burp_would_misread_is_refused),
        cmocka_unit_test(test_longest_query_fits_its_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
