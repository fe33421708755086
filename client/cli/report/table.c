/* The report for a terminal or the body of a mail. */
#include "base/runtime/alloc.h"
#include "client/cli/grid.h"
#include "client/cli/report/formats.h"
#include "client/cli/report/wording.h"

static void add_totals(grid_t *grid, const char *server, const char *client, const totals_t *totals)
{
    grid_add(grid, server);
    grid_add(grid, client);
    grid_add(grid, human_count(totals_attempts(totals)).text);
    grid_add(grid, human_count(totals->failed).text);
    grid_add(grid, wording_share(totals_success_rate(totals)).text);
    grid_add(grid, wording_date(totals->last_good).text);
    grid_add(grid, human_size(totals->bytes).text);
    grid_add(grid, wording_growth(totals).text);
    grid_add(grid, human_duration(totals_mean_seconds(totals)).text);
}

static void add_client(grid_t *grid, const site_t *site, const history_t *client)
{
    add_totals(grid, site->name, client->name.data, &client->totals);
    bool explain = client->totals.problems && *history_note(client);
    char *now = must_format("%s%s%s", history_state(client), explain ? ": " : "",
                            explain ? history_note(client) : "");
    grid_add(grid, now);
    free(now);
}

static void add_sum(grid_t *grid, const char *server, const totals_t *totals)
{
    add_totals(grid, server, "(total)", totals);
    char *now = must_format("%s of %s not OK", human_count(totals->problems).text,
                            human_count(totals->clients).text);
    grid_add(grid, now);
    free(now);
}

static void add_site(grid_t *grid, const site_t *site, const health_request_t *request)
{
    for (size_t i = 0; i < site->count; i++)
        add_client(grid, site, site->clients[i]);
    if (site->count > 1)
        add_sum(grid, site->name, &site->totals);
    if (!site->count) {
        grid_add(grid, site->name);
        grid_add_rest(grid, wording_absence(site, request).text);
    }
}

static void print_caveats(const fleet_report_t *report)
{
    bool has_gaps = false;
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        output_text(bytes_of(site->name));
        printf(": %s\n",
               site_has_failed(site) ? "Missing from this report." : wording_watched(site).text);
        has_gaps |= !site_has_failed(site) && site->gaps.count;
    }
    if (has_gaps)
        puts(WORDING_UNWATCHED);
    problem_t omissions = wording_omissions(&report->totals);
    if (*omissions.text)
        puts(omissions.text);
}

void report_print_table(const fleet_report_t *report)
{
    printf("Backups from %s to %s\n\n", human_date(report->period.since).text,
           human_date(report->period.until).text);
    grid_t *grid =
        grid_new("SERVER,CLIENT,>ATTEMPTS,>FAILED,>SUCCESS,LAST GOOD,>SIZE,>GROWTH,>DURATION,NOW");
    for (size_t i = 0; i < report->count; i++)
        add_site(grid, &report->sites[i], report->request);
    if (report->count > 1 && !report->failed)
        add_sum(grid, "(all)", &report->totals);
    grid_print(&grid);
    putchar('\n');
    print_caveats(report);
}
