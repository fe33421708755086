#include "tests/unit/unit.h"

#include <stdio.h>

#include "worker/burp/framing.h"

/* Checks the events, written as (remark), <, body and >, for every size of read. */
static void assert_framed(const char *output, const char *wanted)
{
    for (size_t step = 1; step <= strlen(output); step++) {
        char seen[1024] = "", *end = seen;
        framing_t framing = {0};
        for (bytes_t rest = bytes_of(output); rest.size;) {
            bytes_t input = {rest.data, MIN(step, rest.size)}, part;
            rest = bytes_after(rest, input.size);
            for (framing_event_t event; (event = framing_next(&framing, &input, &part));) {
                if (event == FRAMING_REMARK)
                    end += sprintf(end, "(%.*s)", BYTES_ARGS(part));
                else if (event == FRAMING_BODY)
                    end += sprintf(end, "%.*s", BYTES_ARGS(part));
                else
                    end = stpcpy(end, event == FRAMING_BEGIN ? "<" : ">");
            }
        }
        assert_string_equal(seen, wanted);
    }
}

#define BEGIN "{\"response-start\":\"c:\"}\n"
#define END "{\"response-end\":\"c:\"}\n"

static void test_replies_are_cut_out_however_they_arrive(void **state)
{
    assert_framed(BEGIN "{\"clients\":[{\"name\":\"web1\"}]}\n" END BEGIN "{}\n" END,
                  "<{\"clients\":[{\"name\":\"web1\"}]}><{}>");
}

static void test_greeting_may_hold_anything(void **state)
{
    assert_framed("plain\n{ \"logline\": \"C:\\x.\" }\n{ \"logline\": \"two\nlines.\" }\n" BEGIN,
                  "(plain)(C:\\x)(two)(lines.\" })<");
}

static void test_logline_within_a_reply_is_not_part_of_it(void **state)
{
    assert_framed(BEGIN "{ \"logline\": \"hello.\" }\n{}\n" END, "<(hello){}>");
}

static void test_marker_within_a_body_does_not_end_it(void **state)
{
    assert_framed(BEGIN "{\"a\":1234567890123" END,
                  "<{\"a\":1234567890123{\"response-end\":\"c:\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replies_are_cut_out_however_they_arrive),
        cmocka_unit_test(test_greeting_may_hold_anything),
        cmocka_unit_test(test_logline_within_a_reply_is_not_part_of_it),
        cmocka_unit_test(test_marker_within_a_body_does_not_end_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
