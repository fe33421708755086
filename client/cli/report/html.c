/* The report as one page that needs no other file and runs no script: the summary, and then for
 * each server its charts and a row for each client. */
#include "base/runtime/alloc.h"
#include "client/cli/report/calendar.h"
#include "client/cli/report/chart.h"
#include "client/cli/report/formats.h"
#include "client/cli/report/markup.h"
#include "client/cli/report/summary.h"
#include "client/cli/report/wording.h"

enum { SHORT_LIST = 20 };

extern const char report_style[]; /* style.css, by way of style.S */

/* 31 January 2026, 14:30 CET */
static human_t long_date(int64_t moment)
{
    human_t human;
    struct tm local;
    if (!localtime_r(&(time_t){(time_t)moment}, &local) ||
        !strftime(human.text, sizeof human.text, "%-d %B %Y, %R %Z", &local))
        return human_date(moment);
    return human;
}

/* Without `words`, it is another choice of the same kind as the last. */
static void print_choice(const char *words, const char *choice)
{
    if (!choice || !*choice)
        return;
    if (words)
        printf(" · %s ", words);
    else
        fputs(" or ", stdout);
    markup_element("b", choice);
}

static void print_head(const fleet_report_t *report)
{
    const period_t *period = &report->period;
    printf("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" "
           "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
           "<meta name=\"viewport\" content=\"width=1248\">\n"
           "<title>Backup report, %.10s to %.10s</title>\n<style>\n%s</style></head><body>\n",
           human_date(period->since).text, human_date(period->until).text, report_style);
    fputs("<header><h1>Backup report</h1><p>", stdout);
    markup_text(long_date(period->since).text);
    fputs(" to ", stdout);
    markup_text(long_date(period->until).text);
    /* Whoever is sent the page can't see the command line. */
    print_choice("server", report->request->server);
    print_choice("client", report->request->client);
    static const char *const words[OPTION_COUNT] = {
        [OPTION_ONLY] = "only", [OPTION_LABEL] = "labelled", [OPTION_EXCLUDE] = "without"};
    const filters_t *filters = &report->request->filters;
    for (size_t i = 0; i < filters->count; i++) {
        const filter_t *filter = &filters->items[i];
        bool is_repeat = i && filter[-1].option == filter->option;
        print_choice(is_repeat ? NULL : words[filter->option], filter->text);
    }
    puts("</p></header>");
}

/* With a client, the cells have its charts too. */
static void print_figures(const totals_t *totals, const period_t *period, const history_t *client)
{
    printf("<td>%s", human_count(totals_attempts(totals)).text);
    summary_print_alarm(totals->failed);
    printf("<td>%s<td>%s<td>%s<td>%s<td>", wording_share(totals_success_rate(totals)).text,
           client ? wording_date(totals->last_good).text : "", human_size(totals->bytes).text,
           wording_growth(totals).text);
    if (client)
        chart_print_sizes(period, client);
    printf("<td>%s<td>", human_duration(totals_mean_seconds(totals)).text);
    if (client)
        chart_print_durations(period, client);
    putchar('\n');
}

static bool is_untroubled(const totals_t *totals)
{
    return !totals->problems && !totals->failed;
}

static void print_client(const calendar_t *calendar, const history_t *client)
{
    fputs("<th>", stdout);
    markup_element("bdi", client->name.data);
    char *labels = history_labels(client);
    if (*labels) {
        putchar(' ');
        markup_element("small", labels);
    }
    free(labels);
    fputs("<td>", stdout);
    summary_print_state(client);
    fputs("<td>", stdout);
    calendar_print(calendar, client);
    print_figures(&client->totals, calendar->period, client);
}

static void print_clients(const site_t *site, size_t index)
{
    calendar_t calendar;
    calendar_init(&calendar, site);
    calendar_print_legend(site->period);
    fputs("<table class=\"clients\"><thead><tr><th>Client<th>Now", stdout);
    calendar_print_heading(site->period);
    puts("<th>Attempts<th>Failed<th>Success<th>Last good<th>Size<th>Growth<th><th>Duration<th>"
         "</thead><tbody>");
    for (size_t i = 0; i < site->count; i++) {
        printf("<tr id=\"" SUMMARY_CLIENT_ID "\"%s>", index, i,
               is_untroubled(&site->clients[i]->totals) ? " class=\"untroubled\"" : "");
        print_client(&calendar, site->clients[i]);
    }
    if (site->count > 1) {
        fputs("<tr class=\"total\"><th>Total<td><td>", stdout);
        print_figures(&site->totals, site->period, NULL);
    }
    puts("</tbody></table>");
}

static void print_site(const fleet_report_t *report, size_t index)
{
    const site_t *site = &report->sites[index];
    printf("<section id=\"" SUMMARY_SITE_ID "\"><div class=\"overview\"><h2>", index);
    markup_text(site->name);
    if (!site->count) {
        fputs("</h2>", stdout);
        markup_element("p", wording_absence(site, report->request).text);
        puts("</div></section>");
        return;
    }
    const totals_t *totals = &site->totals;
    printf(" <small>%s of %s not OK · success rate %s · size %s</small></h2>\n",
           human_count(totals->problems).text, wording_count(totals->clients, "client").text,
           wording_share(totals_success_rate(totals)).text, human_size(totals->bytes).text);
    markup_element("p", wording_watched(site).text);
    chart_print_site(site);
    puts("</div>");
    print_clients(site, index);
    puts("</section>");
}

void report_print_html(const fleet_report_t *report)
{
    print_head(report);
    summary_print(report);
    if (report->totals.clients > SHORT_LIST) /* style.css does the hiding */
        puts("<input type=\"checkbox\" id=\"brief\"><label for=\"brief\">Below, list only the "
             "clients that need attention or had a failure</label>");
    for (size_t i = 0; i < report->count; i++)
        if (!site_has_failed(&report->sites[i]))
            print_site(report, i);
    puts(
        "<footer>An attempt counts on the day that it ended. Size is that of the last good backup. "
        "Growth is from the first backup of the period to the last. Duration is the mean of the "
        "backups that succeeded. A dash stands for a figure that is not known. "
        "Made by burpmq " BURPMQ_VERSION ".</footer>\n</body></html>");
}
