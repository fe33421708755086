/* The forms of a report. Each has a file of its name, and prints to standard output. */
#pragma once

#include "client/cli/report/gather.h"

void report_print_table(const fleet_report_t *report);
void report_print_json(const fleet_report_t *report);
void report_print_csv(const fleet_report_t *report);

/* The report must have been gathered with `drawn`. */
void report_print_html(const fleet_report_t *report);
