#include "client/cli/report/period.h"

#include "client/cli/when.h"

static struct tm date_at(int64_t moment)
{
    struct tm local = {0};
    localtime_r(&(time_t){(time_t)moment}, &local);
    return local;
}

/* By the calendar, since a day has 23 or 25 hours when the clocks change. */
static int64_t midnight(struct tm date, int days_later)
{
    return when_local((struct tm){
        .tm_year = date.tm_year, .tm_mon = date.tm_mon, .tm_mday = date.tm_mday + days_later});
}

void period_init(period_t *period, int64_t since, int64_t until)
{
    struct tm last = date_at(until);
    int days = 1;
    while (days < PERIOD_DAYS_MAX && midnight(last, 1 - days) > since)
        days++;
    *period = (period_t){.since = since, .until = until, .days = (size_t)days, .rows = 1};
    for (int day = 0; day <= days; day++)
        period->midnights[day] = midnight(last, 1 - days + day);
    if (days > PERIOD_COLUMNS_MAX) {
        period->rows = 7;
        period->lead = (size_t)(period_date(period, 0).tm_wday + 6) % 7;
    }
    period->columns = period_column_of(period, period->days - 1) + 1;
}

size_t period_day_of(const period_t *period, int64_t moment)
{
    size_t day = MIN((size_t)((moment - period->midnights[0]) / 86400), period->days - 1);
    while (moment < period->midnights[day])
        day--;
    while (moment >= period->midnights[day + 1])
        day++;
    return day;
}

struct tm period_date(const period_t *period, size_t day)
{
    return date_at(period->midnights[day]);
}
