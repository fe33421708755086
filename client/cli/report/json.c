/* The report for programs. */
#include <inttypes.h>

#include "client/cli/report/formats.h"

static void print_totals(const totals_t *totals)
{
    output_figure("attempts", totals_attempts(totals));
    output_figure("succeeded", totals->succeeded);
    output_figure("failed", totals->failed);
    if (totals_attempts(totals))
        printf(",\"success_rate\":%.9g", totals_success_rate(totals));
    else
        fputs(",\"success_rate\":null", stdout);
    output_figure("last_good", totals->last_good);
    output_figure("bytes", totals->bytes);
    if (totals->has_growth)
        printf(",\"growth\":%" PRId64, totals->growth);
    else
        fputs(",\"growth\":null", stdout);
    output_figure("mean_seconds", totals_mean_seconds(totals));
    output_figure("longest_seconds", totals->longest);
    output_figure("unmeasured", totals->unmeasured);
    output_figure("unlisted", totals->unlisted);
}

static void print_client(const history_t *client)
{
    fputs("{\"name\":", stdout);
    output_string(client->name);
    output_member("state", history_state(client));
    if (client->verdict)
        output_member("severity", severity_name(client->verdict->severity));
    else
        fputs(",\"severity\":null", stdout);
    output_member("note", history_note(client));
    fputs(",\"labels\":", stdout);
    output_json(bytes_of(client->verdict ? client->verdict->labels : "[]"));
    print_totals(&client->totals);
    output_figure("last_failure", client->last_failure);
    if (client->cause)
        output_member("cause", client->cause);
    else
        fputs(",\"cause\":null", stdout);
    putchar('}');
}

static void print_site(const site_t *site)
{
    output_figure("problems", site->totals.problems);
    print_totals(&site->totals);
    printf(",\"watched\":%.9g,\"gaps\":[", site_watched(site));
    for (size_t i = 0; i < site->gaps.count; i++)
        printf("%s{\"since\":%" PRId64 ",\"until\":%" PRId64 "}", i ? "," : "",
               site->gaps.list[i].since, site->gaps.list[i].until);
    fputs("],\"clients\":[", stdout);
    for (size_t i = 0; i < site->count; i++) {
        fputs(i ? "," : "", stdout);
        print_client(site->clients[i]);
    }
    putchar(']');
}

void report_print_json(const fleet_report_t *report)
{
    printf("{\"since\":%" PRId64 ",\"until\":%" PRId64 ",\"servers\":[", report->period.since,
           report->period.until);
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        printf("%s{\"name\":", i ? "," : "");
        output_string(bytes_of(site->name));
        if (site_has_failed(site)) {
            putchar(',');
            output_error_members(site->failure.status, site->failure.problem.text);
        } else {
            print_site(site);
        }
        putchar('}');
    }
    puts("]}");
}
