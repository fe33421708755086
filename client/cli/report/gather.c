#include "client/cli/report/gather.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"

static void ask(site_t *site, const char *client, burpmq_t *mq)
{
    char *params =
        must_format("{\"since\":%" PRId64 ",\"recap\":true,\"types\":\"" SITE_EVENT_TYPES "\"}",
                    site->period->since);
    burpmq_set_server(mq, site->name); /* the survey has done so, or the site would have failed */
    must_be_submitted(burpmq_submit_stream(mq, "events", client, params, site));
    free(params);
}

static void receive(burpmq_t *mq)
{
    for (burpmq_reply_t *reply; (reply = answer_receive(mq, NEVER)); burpmq_reply_destroy(&reply)) {
        site_t *site = burpmq_reply_tag(reply);
        if (burpmq_reply_is_chunk(reply)) {
            site_read(site, (bytes_t){burpmq_reply_data(reply), burpmq_reply_size(reply)});
            if (site_has_failed(site))
                burpmq_cancel(mq, burpmq_reply_id(reply));
        } else if (!site_has_failed(site)) {
            site->failure.status = burpmq_reply_status(reply);
            problem_set(&site->failure.problem, "%s", burpmq_reply_message(reply));
        }
    }
}

static void finish(fleet_report_t *report)
{
    for (size_t i = 0; i < report->health.count; i++) {
        site_t *site = &report->sites[i];
        site_finish(site, report->request);
        if (report->request->client && !site->count && !site_has_failed(site)) {
            site_clear(site);
            continue;
        }
        totals_add(&report->totals, &site->totals);
        report->failed += site_has_failed(site);
        report->sites[report->count++] = *site;
    }
}

/* The verdicts come first and the period ends with them. So a failure that they show is counted,
 * and a client that they lack because it has gone has its client_removed in the journal. */
bool fleet_report_gather(fleet_report_t *report, const health_request_t *request, int64_t since,
                         bool drawn, burpmq_t *mq)
{
    *report = (fleet_report_t){.request = request, .totals = TOTALS_NONE};
    if (!health_survey(&report->health, request, mq))
        return false;
    int64_t now = (int64_t)(clock_wall_microseconds() / 1000000);
    period_init(&report->period, since, MAX(now, since));
    report->sites = must(calloc(report->health.count, sizeof *report->sites));
    for (size_t i = 0; i < report->health.count; i++) {
        site_t *site = &report->sites[i];
        site_init(site, &report->health.servers[i], &report->period, drawn);
        if (!site_has_failed(site))
            ask(site, request->client, mq);
    }
    receive(mq);
    finish(report);
    return true;
}

void fleet_report_clear(fleet_report_t *report)
{
    for (size_t i = 0; i < report->count; i++)
        site_clear(&report->sites[i]);
    free(report->sites);
    health_clear(&report->health);
    *report = (fleet_report_t){0};
}
