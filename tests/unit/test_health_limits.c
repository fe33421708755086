#include "tests/unit/unit.h"

#include "conf/health.h"

#define HOURS(count) ((int64_t)(count)*3600)
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static problem_t problem;

static settings_t *read_file(const char *text)
{
    ini_t *ini = ini_parse(bytes_of(text), "f", &problem);
    settings_t *settings = ini ? settings_from(ini, &problem) : NULL;
    ini_destroy(&ini);
    return settings;
}

/* The settings as a broker's worker gets them: copied, written out and read again. */
static settings_t *passed_on(const char *text)
{
    settings_t *original = must(read_file(text)), *copy = settings_copy(original);
    settings_destroy(&original);
    char *written = settings_format(copy);
    settings_t *settings = must(read_file(written));
    settings_destroy(&copy);
    free(written);
    return settings;
}

static void test_the_more_specific_level_wins_and_the_other_limit_meets_it(void **state)
{
    static const struct {
        const char *file;
        int given_warn, given_crit, warn, crit; /* hours */
    } cases[] = {
        {"", -1, -1, 36, 72},
        {"[Health]\nwarn = 4d", -1, -1, 96, 96},
        {"[Health]\ncrit = 1h", -1, -1, 1, 1},
        {"[Health]\nwarn = 1h\ncrit = 2h", -1, 5, 1, 5},
        {"[Health]\nwarn = 4d", -1, 5, 5, 5},
        {"[Health]\nwarn = 4d", 5, -1, 5, 72},
        {"[Health]\ncrit = 1h", -1, 50, 36, 50},
        {"[Health]\ncrit = 2h", 5, -1, 5, 5},
        {"[Health a]\nclients = web\nwarn = 7d", 1, 2, 168, 168},
        {"[Health a]\nclients = web\ncrit = 3h", 9, 10, 3, 3},
        {"[Health a]\nclients = web\nwarn = 1h", 100, -1, 1, 72},
        {"[Health a]\nclients = web\ncrit = 7d\n[Health]\nwarn = 2h", -1, 9, 2, 168},
        {"[Health a]\nclients = db\nwarn = 7d", 0, 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        settings_t *settings = passed_on(cases[i].file);
        health_limits_t limits =
            health_limits(settings, "web", LABELS("x"), MAX(HOURS(cases[i].given_warn), -1),
                          MAX(HOURS(cases[i].given_crit), -1));
        assert_int_equal(limits.warn, HOURS(cases[i].warn));
        assert_int_equal(limits.crit, HOURS(cases[i].crit));
        settings_destroy(&settings);
    }
}

static void test_a_client_belongs_to_the_first_group_that_matches(void **state)
{
    settings_t *settings = passed_on("[Health]\nshrink = 0.3\n"
                                     "[Health Z]\nclients = db, web[12], *.home\nshrink = off\n"
                                     "[Health gone]\nlabel = 'a, \"b\" # c'\nignore = yes\n"
                                     "[Health A]\nclients = web*\nshrink = 75%\n");
    static const struct {
        const char *name, *label;
        int shrink;
        bool ignore;
    } cases[] = {
        {"web1", "a, \"b\" # c", 0}, {"pc.home", NULL, 0}, {"web3", "a, \"b\" # c", 30, true},
        {"web3", "a", 75},           {"db2", NULL, 30},    {"DB", NULL, 30},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        health_limits_t limits =
            health_limits(settings, cases[i].name, LABELS("os: Debian", cases[i].label), -1, -1);
        assert_int_equal(limits.shrink, cases[i].shrink);
        assert_int_equal(limits.ignore, cases[i].ignore);
    }
    settings_destroy(&settings);
}

static void test_each_mistake_gets_its_line_and_reason(void **state)
{
    static const char *const cases[][2] = {
        {"\n[Health a]\nwarn = 1h", "f:2: [Health a] needs clients or label"},
        {"[Health a]\nclients = x\nlabel = y", "f:1: [Health a] has both"},
        {"[Health]\ncrit = 1h\nwarn = 2h", "f:1: [Health] has warn above crit"},
        {"[Health a]\nlabel = x\n[health  A]\nwarn = 1h", "f:3: [Health a] is already on line 1"},
        {"[Health a]\nlabel = x\n[Health a]\nlabel = y", "f:4: label is already set on line 2"},
        {"[Health]\nshrink = 50", "f:2: shrink must be a share such as 50% or 0.5, or off"},
        {"[Health]\nshrink = 101%", "f:2: shrink must be a share"},
        {"[Health]\nwarn = soon", "f:2: warn must be an age"},
        {"[Health]\nwarn = 2", "f:2: warn must be an age with its unit"},
        {"[Health]\nignore = true", "f:2: ignore belongs in a group"},
        {"[Health a]\nclients = x,,y", "f:2: clients has a comma with no pattern"},
        {"[Health a]\nlabel = #1", "f:2: label is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(read_file(cases[i][0]));
        assert_mentions(problem.text, cases[i][1]);
    }
}

static void test_data_dir_is_by_default_in_state_dir(void **state)
{
    static const char *const cases[][2] = {
        {"[Broker]\nstate_dir = /s\n[Worker]\nserver = paris", "/s/data/paris"},
        {"[Broker]\nstate_dir = /s\n[Worker]\ndata_dir = /d", "/d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        settings_t *settings = passed_on(cases[i][0]);
        char *directory = settings_data_dir(settings);
        assert_string_equal(directory, cases[i][1]);
        free(directory);
        settings_destroy(&settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_more_specific_level_wins_and_the_other_limit_meets_it),
        cmocka_unit_test(test_a_client_belongs_to_the_first_group_that_matches),
        cmocka_unit_test(test_each_mistake_gets_its_line_and_reason),
        cmocka_unit_test(test_data_dir_is_by_default_in_state_dir),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
