#include "tests/unit/unit.h"

#include <sodium.h>

#include "base/file.h"
#include "base/runtime/json.h"
#include "proto/message.h"

static int load_vectors(void **state)
{
    size_t size;
    problem_t problem;
    char *text = file_read(SOURCE_DIR "/proto/vectors.json", 1 << 20, &size, &problem);
    *state = text ? json_parse((bytes_t){text, size}) : NULL;
    free(text);
    return json_first(*state) ? 0 : -1;
}

static int free_vectors(void **state)
{
    json_destroy((json_t **)state);
    return 0;
}

static bytes_t from_hex(const char *hex, char buffer[static HEADER_MAX])
{
    size_t size;
    assert_int_equal(
        sodium_hex2bin((unsigned char *)buffer, HEADER_MAX, hex, strlen(hex), NULL, &size, NULL),
        0);
    return (bytes_t){buffer, size};
}

static void assert_rewritten_as(const json_t *vector, const char *key)
{
    static char given[HEADER_MAX], wanted[HEADER_MAX], written[HEADER_MAX];
    message_t message;
    if (!message_decode(&message, from_hex(json_text(vector, "hex"), given)) ||
        !bytes_equal(message_encode(&message, written), from_hex(json_text(vector, key), wanted)))
        fail_msg("%s", json_text(vector, "name"));

    const json_t *header = json_get(vector, "header");
    assert_int_equal(message.offset, json_integer(header, "offset"));
    assert_int_equal(message.max_age_ms, json_integer(header, "max_age_ms"));
    assert_bytes(message.text, json_text(header, "text"));
    assert_true(
        bytes_equal(message.query, from_hex(json_text(json_get(header, "query"), "bin"), wanted)));
}

static void test_exact_vectors_are_read_and_written_alike(void **state)
{
    assert_non_null(json_first(json_get(*state, "exact")));
    JSON_FOREACH(vector, json_get(*state, "exact"))
        assert_rewritten_as(vector, "hex");
}

static void test_tolerated_vectors_mean_what_their_exact_form_does(void **state)
{
    assert_non_null(json_first(json_get(*state, "tolerated")));
    JSON_FOREACH(vector, json_get(*state, "tolerated"))
        assert_rewritten_as(vector, "exact_hex");
}

static void test_malformed_vectors_are_refused(void **state)
{
    static char buffer[HEADER_MAX];
    message_t message;
    assert_non_null(json_first(json_get(*state, "malformed")));
    JSON_FOREACH(vector, json_get(*state, "malformed"))
        if (message_decode(&message, from_hex(json_text(vector, "hex"), buffer)))
            fail_msg("%s", json_text(vector, "name"));
}

static void test_header_that_does_not_fit_is_not_written(void **state)
{
    static char query[HEADER_MAX], buffer[HEADER_MAX];
    message_t message = {.type = MESSAGE_QUERY, .query = {query, sizeof query}};
    assert_int_equal(message_encode(&message, buffer).size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_exact_vectors_are_read_and_written_alike),
        cmocka_unit_test(test_tolerated_vectors_mean_what_their_exact_form_does),
        cmocka_unit_test(test_malformed_vectors_are_refused),
        cmocka_unit_test(test_header_that_does_not_fit_is_not_written),
    };
    return cmocka_run_group_tests(tests, load_vectors, free_vectors);
}
