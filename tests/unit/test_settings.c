#include "tests/unit/unit.h"

#include "conf/settings.h"

static problem_t problem;

static settings_t *parse(const char *text)
{
    ini_t *ini = ini_parse(bytes_of(text), "f", &problem);
    settings_t *settings = ini ? settings_from(ini, &problem) : NULL;
    ini_destroy(&ini);
    return settings;
}

static void test_values_read_as_configobj_reads_them_and_survive_rewriting(void **state)
{
    static const char *const cases[][2] = {
        {"ab;cd", "ab;cd"},           {"ab#cd", "ab"},      {"\"a#b;c\" # why", "a#b;c"},
        {"\"a\\b\"", "a\\b"},         {"ends\\", "ends\\"}, {"' a '", " a "},
        {"it's \"x\"", "it's \"x\""}, {"a=b:c", "a=b:c"},   {"\"a\", \"b\"", "a,b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text =
            must_format("\xef\xbb\xbf[Global] # main\r\nPassword = %s\r\npool = 010", cases[i][0]);
        settings_t *first = parse(text);
        free(text);
        text = settings_format(must(first));
        settings_t *second = must(parse(text));
        assert_string_equal(second->global.password, cases[i][1]);
        assert_int_equal(second->global.pool, 10);
        assert_true(second->wants_gateway);
        free(text);
        settings_destroy(&first);
        settings_destroy(&second);
    }
}

static void test_sizes_and_times_take_units(void **state)
{
    settings_t *settings =
        must(parse("[Burp]\ntimeout = 0.5\nchild_lifetime = 1.5 h\n[Worker]\nmemory = 2g"));
    assert_int_equal(settings->burp.timeout, MILLISECONDS(500));
    assert_int_equal(settings->burp.child_lifetime, SECONDS(5400));
    assert_int_equal(settings->worker.memory, 2LL << 30);
    assert_false(settings->wants_gateway);
    settings_destroy(&settings);
}

static void test_each_mistake_gets_its_line_and_reason(void **state)
{
    static const char *const cases[][2] = {
        {"[Global]\n\nssl = ture", "f:3: ssl must be true or false"},
        {"[Global]\npool = 12abc", "f:2: pool must be a whole number"},
        {"[Global]\npool = 129", "f:2: pool must be from 0 to 128"},
        {"[Global]\npool = 99999999999999999999", "f:2: pool must be"},
        {"[Global]\npool = 1\n[global]\nPOOL = 2", "f:4: pool is already set on line 2"},
        {"[Global]\npassword = \"open", "f:2: the quote is never closed"},
        {"[Global]\npassword = #1", "f:2: password is empty"},
        {"[Global\n", "f:1: a section must read"},
        {"[Global]\npool: 5", "f:2: expected"},
        {"[Burp]\ntimeout = 1,5", "f:2: timeout must be seconds"},
        {"[Broker]\nlisten = tcp://a:1, b:2", "f:2: listen must read tcp://HOST:PORT"},
        {"[Worker]\nserver = a b", "f:2: server must be 1 to 64 letters"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(parse(cases[i][0]));
        assert_mentions(problem.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_read_as_configobj_reads_them_and_survive_rewriting),
        cmocka_unit_test(test_sizes_and_times_take_units),
        cmocka_unit_test(test_each_mistake_gets_its_line_and_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
