/* The time that a report covers, and its days in local time. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum {
    PERIOD_DAYS_MAX = 420,  /* of a longer period, only the last days are drawn */
    PERIOD_COLUMNS_MAX = 62 /* with more days than this, a chart has a column for each week */
};

typedef struct {
    int64_t since, until; /* both are inside it */
    size_t days;
    int64_t midnights[PERIOD_DAYS_MAX + 1]; /* where each day starts, and where the last ends */
    size_t rows;                            /* days to a column: 1 or 7 */
    size_t lead;                            /* days that the first week lacks, from its Monday */
    size_t columns;
} period_t;

void period_init(period_t *period, int64_t since, int64_t until);

/* The day of a moment that is inside the period, and not before midnights[0]. */
size_t period_day_of(const period_t *period, int64_t moment);

struct tm period_date(const period_t *period, size_t day);

static inline size_t period_column_of(const period_t *period, size_t day)
{
    return period->rows > 1 ? (period->lead + day) / 7 : day;
}

static inline size_t period_row_of(const period_t *period, size_t day)
{
    return period->rows > 1 ? (period->lead + day) % 7 : 0;
}
