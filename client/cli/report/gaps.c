#include "client/cli/report/gaps.h"

#include "base/runtime/alloc.h"

void gaps_add(gaps_t *gaps, gap_t gap)
{
    if (gap.since >= gap.until)
        return;
    gaps->list = must_grow(gaps->list, gaps->count, sizeof gap);
    size_t first = 0;
    while (first < gaps->count && gaps->list[first].until < gap.since)
        first++;
    size_t end = first;
    for (; end < gaps->count && gaps->list[end].since <= gap.until; end++)
        gap = (gap_t){MIN(gap.since, gaps->list[end].since), MAX(gap.until, gaps->list[end].until)};
    memmove(&gaps->list[first + 1], &gaps->list[end], (gaps->count - end) * sizeof gap);
    gaps->list[first] = gap;
    gaps->count = gaps->count - (end - first) + 1;
}

void gaps_clear(gaps_t *gaps)
{
    free(gaps->list);
    *gaps = (gaps_t){0};
}

int64_t gaps_within(const gaps_t *gaps, int64_t since, int64_t until)
{
    int64_t seconds = 0;
    for (size_t i = 0; i < gaps->count; i++)
        seconds += MAX(MIN(until, gaps->list[i].until) - MAX(since, gaps->list[i].since), 0);
    return seconds;
}
