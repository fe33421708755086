#include "tests/unit/unit.h"

#include "base/runtime/timers.h"

enum { ALARMS = 200 };

static alarm_t alarms[ALARMS];
static nanos_t wanted[ALARMS]; /* NEVER unless it is to ring */
static nanos_t last_rung;

static void ring(void *arg, nanos_t now)
{
    nanos_t *due = arg;
    assert_in_range(*due, last_rung, now);
    last_rung = *due;
    *due = NEVER;
}

static void test_alarms_ring_once_and_in_order_however_they_are_set_and_cancelled(void **state)
{
    timers_t *timers = timers_new();
    for (size_t i = 0; i < ALARMS; i++) {
        alarms[i] = (alarm_t){ring, &wanted[i]};
        wanted[i] = NEVER;
    }
    unsigned seed = 1;
    for (nanos_t now = 0; now < 5000; now++) {
        size_t i = (size_t)rand_r(&seed) % ALARMS;
        wanted[i] = rand_r(&seed) % 4 ? now + rand_r(&seed) % 300 : NEVER;
        if (wanted[i] == NEVER)
            timers_cancel(timers, &alarms[i]);
        else
            timers_set(timers, &alarms[i], wanted[i]);
        timers_run(timers, now);

        nanos_t earliest = NEVER;
        for (size_t n = 0; n < ALARMS; n++)
            earliest = MIN(earliest, wanted[n]);
        assert_true(earliest > now && timers_next(timers) == earliest);
    }
    timers_destroy(&timers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_alarms_ring_once_and_in_order_however_they_are_set_and_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
