/* What the table and the page both say. A figure that is unknown reads "-". */
#pragma once

#include "base/runtime/human.h"
#include "client/cli/report/site.h"

#define WORDING_UNWATCHED                                                                        \
    "Failures and pruned backups of the time that was not watched may be missing, so a success " \
    "rate may be too high."

/* A share from 0 to 1, as 96.7%. Only all is 100%, and only none is 0%. */
human_t wording_share(double share);

human_t wording_growth(const totals_t *totals); /* +1.5 MiB */
human_t wording_date(int64_t moment);

/* 1 client; 1,200 clients */
human_t wording_count(int64_t count, const char *noun);

/* A sentence on the part of the period in which failures were being watched for. */
problem_t wording_watched(const site_t *site);

/* Sentences on the clients and backups that burp says too little about, or "". */
problem_t wording_omissions(const totals_t *totals);

/* Why a site has no client in the report. */
problem_t wording_absence(const site_t *site, const health_request_t *request);
