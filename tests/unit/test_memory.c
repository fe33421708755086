#include "tests/unit/unit.h"

#include "worker/memory.h"

static void put(memory_t *memory, const char *key, size_t size, nanos_t expires_at)
{
    memory_put(memory, SHELF_REPLIES, &(query_t){QUERY_CLIENT, bytes_of(key)}, NEW(int), size, free,
               expires_at);
}

static bool has(memory_t *memory, const char *key)
{
    return memory_get(memory, SHELF_REPLIES, &(query_t){QUERY_CLIENT, bytes_of(key)}) != NULL;
}

static void test_what_was_used_longest_ago_goes_first(void **state)
{
    int64_t budget = 25000;
    memory_t *memory = memory_new(&budget);
    put(memory, "a", 10000, NEVER);
    put(memory, "b", 10000, NEVER);
    assert_true(has(memory, "a"));
    put(memory, "c", 10000, NEVER);
    put(memory, "too large", 25000, NEVER);
    assert_true(has(memory, "a") && !has(memory, "b") && has(memory, "c") &&
                !has(memory, "too large"));
    assert_in_range(memory_size(memory), 20000, budget);

    budget = 15000;
    memory_tidy(memory, 0);
    assert_true(!has(memory, "a") && has(memory, "c"));
    memory_destroy(&memory);
}

static void test_value_goes_when_it_expires(void **state)
{
    memory_t *memory = memory_new(&(int64_t){25000});
    put(memory, "a", 1, 10);
    put(memory, "b", 1, 20);
    memory_tidy(memory, 15);
    assert_true(!has(memory, "a") && has(memory, "b"));
    memory_tidy(memory, 20);
    assert_int_equal(memory_size(memory), 0);
    memory_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_was_used_longest_ago_goes_first),
        cmocka_unit_test(test_value_goes_when_it_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
