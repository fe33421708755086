#include "client/cli/report/totals.h"

#include "base/macros.h"

/* A client reports its own sizes, so they can be anything. */
static int64_t saturated_sum(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return a > 0 ? INT64_MAX : -INT64_MAX;
    return MAX(sum, -INT64_MAX);
}

void totals_add(totals_t *sum, const totals_t *totals)
{
    sum->clients += totals->clients;
    sum->problems += totals->problems;
    sum->unlisted += totals->unlisted;
    sum->succeeded += totals->succeeded;
    sum->failed += totals->failed;
    sum->unmeasured += totals->unmeasured;
    sum->last_good = MAX(sum->last_good, totals->last_good);
    if (totals->bytes >= 0)
        sum->bytes = saturated_sum(MAX(sum->bytes, 0), totals->bytes);
    sum->growth = saturated_sum(sum->growth, totals->growth);
    sum->has_growth |= totals->has_growth;
    sum->timed += totals->timed;
    sum->seconds = saturated_sum(sum->seconds, totals->seconds);
    sum->longest = MAX(sum->longest, totals->longest);
}

double totals_success_rate(const totals_t *totals)
{
    int64_t attempts = totals_attempts(totals);
    return attempts ? (double)totals->succeeded / (double)attempts : -1;
}

int64_t totals_mean_seconds(const totals_t *totals)
{
    if (!totals->timed)
        return -1;
    return totals->seconds / totals->timed + (totals->seconds % totals->timed * 2 >= totals->timed);
}
