/* Asks every server for what a report needs, all at once, and waits for the answers. */
#pragma once

#include "client/cli/health/survey.h"
#include "client/cli/report/site.h"

/* Its parts point into one another, so it can't be moved. */
typedef struct {
    const health_request_t *request;
    period_t period;
    health_t health;
    site_t *sites; /* in order of name; if one client was asked for, only those that may have it */
    size_t count;
    size_t failed;   /* how many of the sites have */
    totals_t totals; /* of the others */
} fleet_report_t;

/* Returns false, with the reason in health.failure, if the broker named no server. Clear *report
 * afterwards, whatever the outcome. With `drawn`, it keeps what calendars and charts need. */
MUST_CHECK bool fleet_report_gather(fleet_report_t *report, const health_request_t *request,
                                    int64_t since, bool drawn, burpmq_t *mq);
void fleet_report_clear(fleet_report_t *report);
