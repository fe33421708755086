#include "tests/unit/unit.h"

#include "worker/cache/lru.h"

static void put(lru_t *memory, const char *key, size_t size, nanos_t expires_at)
{
    lru_put(memory, SHELF_REPLIES, &(query_t){QUERY_CLIENT, bytes_of(key)}, NEW(int), size, free,
            expires_at);
}

static bool has(lru_t *memory, const char *key)
{
    return lru_get(memory, SHELF_REPLIES, &(query_t){QUERY_CLIENT, bytes_of(key)}) != NULL;
}

static void test_what_was_used_longest_ago_goes_first(void **state)
{
    int64_t budget = 25000;
    lru_t *memory = lru_new(&budget);
    put(memory, "a", 10000, NEVER);
    put(memory, "b", 10000, NEVER);
    assert_true(has(memory, "a"));
    put(memory, "c", 10000, NEVER);
    put(memory, "too large", 25000, NEVER);
    assert_true(has(memory, "a") && !has(memory, "b") && has(memory, "c") &&
                !has(memory, "too large"));
    assert_in_range(lru_size(memory), 20000, budget);

    budget = 15000;
    lru_tidy(memory, 0);
    assert_true(!has(memory, "a") && has(memory, "c"));
    lru_destroy(&memory);
}

static void test_value_goes_when_it_expires(void **state)
{
    lru_t *memory = lru_new(&(int64_t){25000});
    put(memory, "a", 1, 10);
    put(memory, "b", 1, 20);
    lru_tidy(memory, 15);
    assert_true(!has(memory, "a") && has(memory, "b"));
    lru_tidy(memory, 20);
    assert_int_equal(lru_size(memory), 0);
    lru_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_was_used_longest_ago_goes_first),
        cmocka_unit_test(test_value_goes_when_it_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
