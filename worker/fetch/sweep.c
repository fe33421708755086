#include "worker/fetch/sweep.h"

/* Enough for a whole round of a small fleet. */
#define SAVINGS_MAX MILLISECONDS(250)

void sweep_set_rows(sweep_t *sweep, const json_t *rows, size_t count)
{
    sweep->rows = rows;
    sweep->count = count;
    sweep->owed = MIN(sweep->owed, count);
    sweep->next = sweep->next ? json_first(rows) : NULL;
    for (size_t i = 0; sweep->next && i < sweep->position; i++)
        sweep->next = sweep->next->next;
}

void sweep_hurry(sweep_t *sweep)
{
    sweep->owed = sweep->count;
}

static int percent_of(const sweep_t *sweep, const pace_t *pace)
{
    return sweep->owed ? pace->busy_percent : pace->quiet_percent;
}

void sweep_grant(sweep_t *sweep, const pace_t *pace, nanos_t period)
{
    nanos_t share = period * percent_of(sweep, pace) / 100;
    sweep->credit = MIN(sweep->credit + share, MAX(share, SAVINGS_MAX));
}

void sweep_charge(sweep_t *sweep, nanos_t cost)
{
    sweep->credit -= cost;
}

const json_t *sweep_take(sweep_t *sweep, const pace_t *pace, nanos_t now)
{
    int percent = percent_of(sweep, pace);
    if (percent == 0 || (percent < 100 && sweep->credit <= 0))
        return NULL;
    if (!sweep->next && now >= sweep->started_at + pace->sweep) {
        sweep->next = json_first(sweep->rows);
        sweep->position = 0;
        sweep->started_at = now;
    }
    const json_t *row = sweep->next;
    if (row) {
        sweep->next = row->next;
        sweep->position++;
        sweep->owed -= sweep->owed > 0;
    }
    return row;
}
