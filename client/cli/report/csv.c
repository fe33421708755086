/* The report for a spreadsheet, as RFC 4180 has it. It has no totals, which a sum would count
 * twice. A figure that is unknown is an empty field. */
#include <inttypes.h>

#include "base/runtime/text.h"
#include "client/cli/report/formats.h"
#include "client/cli/report/wording.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* without it, Excel doesn't read UTF-8 */
#define TITLES                                                                                   \
    "server,client,state,severity,note,labels,attempts,succeeded,failed,success_rate,last_good," \
    "bytes,growth,mean_seconds,longest_seconds,unmeasured,unlisted,last_failure,cause,since,"    \
    "until,watched"

enum { FIELDS_AFTER_NOTE = 17 };

static bool starts_formula(const char *text)
{
    static const char *const signs[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
    bytes_t rest = bytes_of(text + strspn(text, " \""));
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (bytes_start_with(rest, signs[i]))
            return true;
    return false;
}

/* An apostrophe makes a formula text. Where the decimal mark is a comma, Excel starts a new cell at
 * each semicolon, so a formula can start there too. */
static void print_quoted(const char *text)
{
    char *printable = text_printable(bytes_of(text));
    putchar('"');
    for (const char *at = printable; *at; at++) {
        if ((at == printable || at[-1] == ';') && starts_formula(at))
            putchar('\'');
        if (*at == '"')
            putchar('"');
        putchar(*at);
    }
    putchar('"');
    free(printable);
}

/* Each of these prints a comma and a field. */

static void add_text(const char *text)
{
    putchar(',');
    if (text && *text)
        print_quoted(text);
}

static void add_figure(int64_t figure)
{
    putchar(',');
    if (figure >= 0)
        printf("%" PRId64, figure);
}

static void add_share(double share)
{
    putchar(',');
    if (share >= 0)
        printf("%.9g", share);
}

static void add_date(int64_t moment)
{
    printf(",%s", moment < 0 ? "" : human_date(moment).text);
}

static void add_totals(const totals_t *totals)
{
    add_figure(totals_attempts(totals));
    add_figure(totals->succeeded);
    add_figure(totals->failed);
    add_share(totals_success_rate(totals));
    add_date(totals->last_good);
    add_figure(totals->bytes);
    putchar(',');
    if (totals->has_growth)
        printf("%" PRId64, totals->growth);
    add_figure(totals_mean_seconds(totals));
    add_figure(totals->longest);
    add_figure(totals->unmeasured);
    add_figure(totals->unlisted);
}

static void print_client(const site_t *site, const history_t *client, double watched)
{
    char *labels = history_labels(client);
    print_quoted(site->name);
    add_text(client->name.data);
    add_text(history_state(client));
    add_text(client->verdict ? severity_name(client->verdict->severity) : NULL);
    add_text(history_note(client));
    add_text(labels);
    add_totals(&client->totals);
    add_date(client->last_failure);
    add_text(client->cause);
    add_date(site->period->since);
    add_date(site->period->until);
    add_share(watched);
    fputs("\r\n", stdout);
    free(labels);
}

static void print_absence(const site_t *site, const health_request_t *request)
{
    print_quoted(site->name);
    add_text(NULL);
    add_text(site_has_failed(site) ? "error" : NULL);
    add_text(NULL);
    add_text(wording_absence(site, request).text);
    for (int i = 0; i < FIELDS_AFTER_NOTE; i++)
        add_text(NULL);
    fputs("\r\n", stdout);
}

void report_print_csv(const fleet_report_t *report)
{
    fputs(BYTE_ORDER_MARK TITLES "\r\n", stdout);
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        double watched = site_watched(site);
        for (size_t k = 0; k < site->count; k++)
            print_client(site, site->clients[k], watched);
        if (!site->count)
            print_absence(site, report->request);
    }
}
