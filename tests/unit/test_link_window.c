#include "tests/unit/unit.h"

#include "worker/session/link_window.h"

enum { CHUNK = 128 * 1024, PINGS_MAX = 4096 };

typedef struct {
    double share_used;    /* of the link's rate */
    double longest_queue; /* in seconds */
} outcome_t;

/* Sends as much as the window allows, for 2,000 chunks, over a link with that rate and delay. */
static outcome_t send_over(double bytes_a_second, nanos_t round_trip)
{
    static nanos_t pongs_at[PINGS_MAX];
    nanos_t now = 0, link_free_at = 0, longest = 0;
    nanos_t chunk_time = (nanos_t)(CHUNK / bytes_a_second * (double)SECONDS(1));
    link_window_t window = link_window_open(now);
    size_t pings = 1, pongs = 0;
    pongs_at[0] = round_trip;
    while (pongs < 2000) {
        if (link_window_has_room(&window, pings - pongs)) {
            longest = MAX(longest, link_free_at - now);
            link_free_at = MAX(link_free_at, now) + chunk_time;
            assert_int_equal(link_window_sent(&window, CHUNK, pings - pongs, now), 1);
            pongs_at[pings++] = link_free_at + round_trip;
        } else {
            now = pongs_at[pongs++];
            link_window_pong(&window, now);
        }
    }
    return (outcome_t){(double)(chunk_time * 2000) / (double)now, to_seconds(longest)};
}

static void test_slow_link_is_kept_full_with_a_short_queue(void **state)
{
    outcome_t outcome = send_over(400e3, MILLISECONDS(20));
    assert_true(outcome.share_used > 0.95 && outcome.longest_queue < 1.1);
}

static void test_window_grows_to_fill_a_fast_and_distant_link(void **state)
{
    outcome_t outcome = send_over(50e6, MILLISECONDS(50));
    assert_true(outcome.share_used > 0.85 && outcome.longest_queue < 0.15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slow_link_is_kept_full_with_a_short_queue),
        cmocka_unit_test(test_window_grows_to_fill_a_fast_and_distant_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
