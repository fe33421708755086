#include "client/cli/report/summary.h"

#include "base/runtime/alloc.h"
#include "client/cli/report/markup.h"
#include "client/cli/report/wording.h"

enum { MOST_FAILED_SHOWN = 10 };

typedef struct {
    const site_t *site;
    const history_t *client;
    size_t site_index, client_index;
    int64_t weight;
} entry_t;

static int heaviest_first(const void *first, const void *second)
{
    const entry_t *a = first, *b = second;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    if (a->site != b->site)
        return a->site < b->site ? -1 : 1;
    return a->client_index < b->client_index ? -1 : a->client_index > b->client_index;
}

/* The clients that weigh anything, heaviest first. Free the array. */
static entry_t *rank(const fleet_report_t *report, int64_t (*weigh)(const history_t *),
                     size_t *count)
{
    entry_t *entries = NULL;
    *count = 0;
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        for (size_t k = 0; k < site->count; k++) {
            entry_t entry = {site, site->clients[k], i, k, weigh(site->clients[k])};
            if (!entry.weight)
                continue;
            entries = must_grow(entries, *count, sizeof entry);
            entries[(*count)++] = entry;
        }
    }
    if (entries)
        qsort(entries, *count, sizeof *entries, heaviest_first);
    return entries;
}

static int64_t severity_of(const history_t *client)
{
    return client->verdict ? client->verdict->severity : SEVERITY_OK;
}

static int64_t failures_of(const history_t *client)
{
    return client->totals.failed;
}

void summary_print_state(const history_t *client)
{
    const char *severity = client->verdict ? severity_name(client->verdict->severity) : "removed";
    printf("<span class=\"state %s\">", severity);
    markup_text(history_state(client));
    fputs("</span>", stdout);
}

void summary_print_alarm(int64_t count)
{
    printf("<td%s>%s", count ? " class=\"alarm\"" : "", human_count(count).text);
}

static void print_missing(const fleet_report_t *report)
{
    for (const site_t *site = report->sites; site < report->sites + report->count; site++) {
        if (!site_has_failed(site))
            continue;
        fputs("<p class=\"missing\"><b>This report lacks the server ", stdout);
        markup_text(site->name);
        fputs(".</b> ", stdout);
        markup_text(wording_absence(site, report->request).text);
        puts("</p>");
    }
}

static void print_tile(const char *class, const char *title, human_t figure, human_t detail,
                       const char *after)
{
    printf("<div class=\"%s\"><dt>%s</dt><dd><b>%s</b> %s%s</dd></div>\n", class, title,
           figure.text, detail.text, after);
}

static void print_tiles(const totals_t *totals)
{
    human_t of_clients, of_attempts;
    snprintf(of_clients.text, sizeof of_clients.text, "of %.36s",
             wording_count(totals->clients, "client").text);
    snprintf(of_attempts.text, sizeof of_attempts.text, "%.14s of %.21s",
             human_count(totals->failed).text,
             wording_count(totals_attempts(totals), "attempt").text);
    puts("<dl class=\"tiles\">");
    print_tile(totals->problems ? "alarm" : "", "Not OK now", human_count(totals->problems),
               of_clients, "");
    print_tile("", "Success rate", wording_share(totals_success_rate(totals)), of_attempts,
               " failed");
    print_tile("", "Size", human_size(totals->bytes),
               totals->has_growth ? wording_growth(totals) : (human_t){""},
               totals->has_growth ? " in the period" : "");
    print_tile("", "Mean duration", human_duration(totals_mean_seconds(totals)),
               totals->timed ? human_duration(totals->longest) : (human_t){""},
               totals->timed ? " at the longest" : "");
    puts("</dl>");
}

static void print_gaps(const fleet_report_t *report)
{
    bool opened = false;
    for (const site_t *site = report->sites; site < report->sites + report->count; site++) {
        if (site_has_failed(site) || !site->gaps.count)
            continue;
        printf("%s%s of the period on ",
               opened ? ", " : "<p class=\"caveat\">Watched for failures during ",
               wording_share(site_watched(site)).text);
        markup_element("b", site->name);
        opened = true;
    }
    if (opened)
        puts(". " WORDING_UNWATCHED "</p>");
}

static void print_sites(const fleet_report_t *report)
{
    puts("<h2>Servers</h2><table id=\"servers\"><thead><tr><th>Server<th>Clients<th>Not OK"
         "<th>Attempts<th>Failed<th>Success<th>Size<th>Growth<th>Duration<th>Watched</thead>");
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        const totals_t *totals = &site->totals;
        if (site_has_failed(site))
            continue;
        printf("<tr><th><a href=\"#" SUMMARY_SITE_ID "\">", i);
        markup_text(site->name);
        printf("</a><td>%s", human_count(totals->clients).text);
        summary_print_alarm(totals->problems);
        printf("<td>%s", human_count(totals_attempts(totals)).text);
        summary_print_alarm(totals->failed);
        printf("<td>%s<td>%s<td>%s<td>%s<td>%s\n", wording_share(totals_success_rate(totals)).text,
               human_size(totals->bytes).text, wording_growth(totals).text,
               human_duration(totals_mean_seconds(totals)).text,
               wording_share(site_watched(site)).text);
    }
    puts("</table>");
}

static void begin_row(const entry_t *entry)
{
    printf("<tr><th><a href=\"#" SUMMARY_CLIENT_ID "\">", entry->site_index, entry->client_index);
    markup_text(entry->client->name.data);
    fputs("</a>", stdout);
    markup_element("td", entry->site->name);
}

static void print_problems(const fleet_report_t *report)
{
    size_t count;
    entry_t *entries = rank(report, severity_of, &count);
    if (!count) {
        if (report->totals.clients)
            printf("<p class=\"calm\">Every client %sis OK now.</p>\n",
                   report->failed ? "of the other servers " : "");
        return;
    }
    puts("<h2>Needs attention now</h2><table class=\"list\" id=\"problems\"><thead><tr><th>Client"
         "<th>Server<th>State<th>Last good backup<th>Why</thead>");
    for (size_t i = 0; i < count; i++) {
        const history_t *client = entries[i].client;
        begin_row(&entries[i]);
        fputs("<td>", stdout);
        summary_print_state(client);
        printf(" <small>%s</small>", severity_name(client->verdict->severity));
        markup_element("td", wording_date(client->totals.last_good).text);
        markup_element("td", history_note(client));
        putchar('\n');
    }
    puts("</table>");
    free(entries);
}

static void print_failures(const fleet_report_t *report)
{
    size_t count;
    entry_t *entries = rank(report, failures_of, &count);
    if (!count)
        return;
    fputs("<h2>Failures in the period", stdout);
    if (count > MOST_FAILED_SHOWN)
        printf(" <small>the worst %d of the %s clients that had any</small>", MOST_FAILED_SHOWN,
               human_count((int64_t)count).text);
    puts("</h2><table class=\"list\" id=\"failures\"><thead><tr><th>Client<th>Server<th>Failed"
         "<th>Last failure<th>Cause</thead>");
    for (size_t i = 0; i < MIN(count, MOST_FAILED_SHOWN); i++) {
        const history_t *client = entries[i].client;
        begin_row(&entries[i]);
        printf("<td>%s <small>of %s</small>", human_count(client->totals.failed).text,
               wording_count(totals_attempts(&client->totals), "attempt").text);
        markup_element("td", wording_date(client->last_failure).text);
        markup_element("td", client->cause);
        putchar('\n');
    }
    puts("</table>");
    free(entries);
}

void summary_print(const fleet_report_t *report)
{
    print_missing(report);
    if (report->failed == report->count)
        return;
    print_tiles(&report->totals);
    print_gaps(report);
    problem_t omissions = wording_omissions(&report->totals);
    if (*omissions.text)
        markup_element("p class=\"caveat\"", omissions.text);
    if (report->period.midnights[0] > report->period.since)
        printf("<p class=\"caveat\">The figures cover the whole period. The charts and calendars "
               "show its last %d days.</p>\n",
               PERIOD_DAYS_MAX);
    if (report->count - report->failed > 1)
        print_sites(report);
    print_problems(report);
    print_failures(report);
}
