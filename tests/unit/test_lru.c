#include "tests/unit/unit.h"

#include "worker/cache/lru.h"

static void put(lru_t *lru, const char *key, size_t size, nanos_t expires_at)
{
    lru_put(lru, LRU_REPLY, &(query_t){QUERY_CLIENT, bytes_of(key)}, NEW(int), size, free,
            expires_at);
}

static bool has(lru_t *lru, const char *key)
{
    return lru_get(lru, LRU_REPLY, &(query_t){QUERY_CLIENT, bytes_of(key)}) != NULL;
}

static void test_what_was_used_longest_ago_goes_first(void **state)
{
    int64_t budget = 25000;
    lru_t *lru = lru_new(&budget);
    put(lru, "a", 10000, NEVER);
    put(lru, "b", 10000, NEVER);
    assert_true(has(lru, "a"));
    put(lru, "c", 10000, NEVER);
    put(lru, "too large", 25000, NEVER);
    assert_true(has(lru, "a") && !has(lru, "b") && has(lru, "c") && !has(lru, "too large"));
    assert_in_range(lru_size(lru), 20000, budget);

    budget = 15000;
    lru_evict(lru, 0);
    assert_true(!has(lru, "a") && has(lru, "c"));
    lru_destroy(&lru);
}

static void test_value_goes_when_it_expires(void **state)
{
    lru_t *lru = lru_new(&(int64_t){25000});
    put(lru, "a", 1, 10);
    put(lru, "b", 1, 20);
    lru_evict(lru, 15);
    assert_true(!has(lru, "a") && has(lru, "b"));
    lru_evict(lru, 20);
    assert_int_equal(lru_size(lru), 0);
    lru_destroy(&lru);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_was_used_longest_ago_goes_first),
        cmocka_unit_test(test_value_goes_when_it_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
