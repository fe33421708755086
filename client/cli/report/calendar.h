/* A client's days, as inline SVG: a strip of them, or for a long period a column for each week.
 * Each outcome has a shape of its own, so that a calendar can be read without colour. */
#pragma once

#include "client/cli/report/site.h"

/* What a site's calendars share. */
typedef struct {
    const period_t *period;
    uint8_t days[PERIOD_DAYS_MAX];
} calendar_t;

void calendar_init(calendar_t *calendar, const site_t *site);

/* The table's cell above the calendars, which has their width and their dates. */
void calendar_print_heading(const period_t *period);
void calendar_print(const calendar_t *calendar, const history_t *client);
void calendar_print_legend(const period_t *period);
