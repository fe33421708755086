/* The top of the page, for a reader who goes no further: the fleet's figures, what is missing from
 * the report, what needs attention now, and what has failed. */
#pragma once

#include "client/cli/report/gather.h"

void summary_print(const fleet_report_t *report);

/* The ids that the summary links to: a site's section and a client's row, by their indexes. */
#define SUMMARY_SITE_ID "s%zu"
#define SUMMARY_CLIENT_ID SUMMARY_SITE_ID "c%zu"

/* A client's state, with a sign for its severity. */
void summary_print_state(const history_t *client);

/* A table's cell, with a count that stands out unless it is 0. */
void summary_print_alarm(int64_t count);
