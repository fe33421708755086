/* Charts, as inline SVG. They have a column for each day, or for each week of a long period. */
#pragma once

#include "client/cli/report/site.h"

/* A site's attempts, size and duration, as three figures. */
void chart_print_site(const site_t *site);

/* Small ones without axes, for a client's row. Each starts from zero. */
void chart_print_sizes(const period_t *period, const history_t *client);
void chart_print_durations(const period_t *period, const history_t *client);
