/* A report makes sense of any rows of `events`, and can be printed in each form. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/report/formats.h"

enum { NOW = 1700000000, DAY = 86400 };

/* Finding the midnights takes longer than all the rest, so it is done once. */
static const period_t *period_of(bool long_one)
{
    static period_t periods[2];
    if (!periods[long_one].days)
        period_init(&periods[long_one], NOW - (long_one ? 500 : 30) * (int64_t)DAY, NOW);
    return &periods[long_one];
}

static void print_each_form(const fleet_report_t *report)
{
    FILE *terminal = stdout;
    stdout = must(fopen("/dev/null", "w"));
    report_print_table(report);
    report_print_json(report);
    report_print_csv(report);
    report_print_html(report);
    fclose(stdout);
    stdout = terminal;
}

static void fuzz(bytes_t input)
{
    static const char row[] = "{\"name\":\"web\",\"state\":\"good\",\"severity\":\"ok\"}";
    json_t *json = json_parse(bytes_of(row));
    verdict_t web = verdict_read(json);
    health_server_t server = {.name = "paris", .clients = &web, .count = 1};
    health_request_t request = {0};
    site_t site;
    fleet_report_t report = {.request = &request, .sites = &site, .count = 1};
    report.period = *period_of(input.size % 2);

    site_init(&site, &server, &report.period, true);
    site_read(&site, input);
    site_finish(&site, &request);
    report.totals = site.totals;
    report.failed = site_has_failed(&site);
    CHECK(report.failed == !site.count);
    CHECK(site_watched(&site) >= 0 && site_watched(&site) <= 1);
    CHECK(totals_success_rate(&site.totals) <= 1);
    print_each_form(&report);

    site_clear(&site);
    verdict_clear(&web);
    json_destroy(&json);
}
