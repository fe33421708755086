/* burpmq check: the fleet's health, as a plugin for Nagios and its kin. */
#include <ctype.h>
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "base/runtime/text.h"
#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/health/survey.h"

/* NRPE 2 passes on 1,024 bytes, which must hold the first line with its data, and Nagios reads
 * 8 KB. Sizes are in bytes, after escaping. */
enum {
    NAME_MOST = 80,
    FINDING_MOST = 340,
    REASON_MOST = 1000, /* of a line that has no data */
    SUMMARY_FINDINGS = 3,
    DETAIL_FINDINGS = 20,
};

/* The findings are the worst first. Only the first `counted` of them decide the exit code. */
typedef struct {
    health_finding_t *findings;
    size_t count, counted;
    health_tally_t tally;
    size_t down, unselected;
} report_t;

/* Prints at most `most` bytes, and returns how many. A bar would start the performance data. */
static size_t print_text(const char *text, size_t most)
{
    char *printable = text_printable(bytes_of(text));
    char *escaped = must(malloc(4 * strlen(printable) + 1)), *end = escaped;
    for (const char *c = printable; *c; c++)
        end = *c == '|' ? mempcpy(end, "\\x7c", 4) : mempcpy(end, c, 1);
    bytes_t shown = {escaped, (size_t)(end - escaped)};
    const char *cut = shown.size > most ? "..." : "";
    if (*cut)
        shown.size = text_utf8_span((bytes_t){escaped, most - strlen(cut)});
    printf("%.*s%s", BYTES_ARGS(shown), cut);
    free(escaped);
    free(printable);
    return shown.size + strlen(cut);
}

static void print_severity(severity_t severity)
{
    for (const char *c = severity_name(severity); *c; c++)
        putchar(toupper(*c));
}

static void begin_line(severity_t severity)
{
    fputs("BURPMQ ", stdout);
    print_severity(severity);
    fputs(" - ", stdout);
}

static exit_code_t give_up(const char *reason)
{
    begin_line(SEVERITY_UNKNOWN);
    print_text(reason, REASON_MOST);
    putchar('\n');
    return (exit_code_t)severity_code(SEVERITY_UNKNOWN);
}

static const char *state_of(const health_finding_t *finding)
{
    if (finding->client)
        return finding->client->state_name;
    if (finding->server->failure.status == BURPMQ_OK)
        return "shows no clients";
    return finding->severity == SEVERITY_CRITICAL ? "down" : "cannot be checked";
}

/* What follows the state. Free it. */
static char *details_of(const health_finding_t *finding)
{
    const verdict_t *client = finding->client;
    const failure_t *failure = &finding->server->failure;
    if (!client)
        return must_format(" (%s)", failure->status == BURPMQ_OK ? "run burpmq doctor"
                                                                 : failure->problem.text);
    return must_format("%s%s%s%s%s", client->number ? ", last good " : "",
                       client->number ? human_age(client->ended).text : "",
                       *client->note ? " (" : "", client->note, *client->note ? ")" : "");
}

/* Names are cut on their own, so that a long one leaves room for the state. */
static void print_finding(const health_finding_t *finding, bool with_details)
{
    size_t size = print_text(finding->server->name, NAME_MOST);
    if (finding->client) {
        size += print_text("/", 1);
        size += print_text(finding->client->name, NAME_MOST);
    }
    size += print_text(" ", 1);
    size += print_text(state_of(finding), NAME_MOST / 4);
    if (with_details) {
        char *details = details_of(finding);
        print_text(details, FINDING_MOST - size);
        free(details);
    }
}

static void print_summary(const report_t *report)
{
    size_t clients = report->tally.clients, named = MIN(report->counted, SUMMARY_FINDINGS);
    if (!report->counted)
        printf("%zu client%s backed up", clients, clients == 1 ? " is" : "s are");
    for (size_t i = 0; i < named; i++) {
        fputs(i ? "; " : "", stdout);
        print_finding(&report->findings[i], report->counted == 1);
    }
    if (named < report->counted)
        printf("; and %zu more", report->counted - named);
}

static void print_figure(const char *name, int64_t figure, const char *unit)
{
    if (figure >= 0)
        printf(" %s=%" PRId64 "%s", name, figure, unit);
}

static void print_data(const report_t *report, const health_request_t *request)
{
    const health_tally_t *tally = &report->tally;
    printf(" | clients=%zu problems=%zu unreachable=%zu", tally->clients, tally->problems,
           report->down);
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        printf(" %s=%zu", verdict_state_name(state), tally->in_state[state]);
    const verdict_t *client =
        request->client && tally->clients == 1 ? report->findings->client : NULL;
    if (client && client->number) {
        printf(" age=%" PRId64 "s;%" PRId64 ";%" PRId64, time(NULL) - MAX(client->ended, 0),
               client->warn, client->crit);
        print_figure("files", client->files, "");
        print_figure("size", client->bytes, "B");
        print_figure("warnings", client->warnings, "");
    }
    putchar('\n');
}

/* A lone finding is already on the first line in full. */
static void print_details(const report_t *report)
{
    size_t end = MIN(report->count, DETAIL_FINDINGS);
    for (size_t i = report->counted == 1 ? 1 : 0; i < end; i++) {
        if (i < report->counted)
            print_severity(report->findings[i].severity);
        fputs(i < report->counted ? ": " : "Not searched: ", stdout);
        print_finding(&report->findings[i], true);
        putchar('\n');
    }
    if (end < report->count)
        printf("and %zu more: see burpmq clients --problems\n", report->count - end);
}

static bool is_down(const health_server_t *server)
{
    return server->failure.status != BURPMQ_OK && server->failure.status != BURPMQ_NOT_FOUND;
}

/* In a search for one client, a server that lacks it is no finding. Once the client has been found,
 * a server that is down is mentioned but does not count. */
static void narrow_to_client(report_t *report)
{
    health_finding_t *kept = must(calloc(report->count + 1, sizeof *kept));
    size_t count = 0;
    for (size_t i = 0; i < report->count; i++)
        if (report->findings[i].client)
            kept[count++] = report->findings[i];
    size_t clients = count;
    for (size_t i = 0; i < report->count; i++)
        if (is_down(report->findings[i].server))
            kept[count++] = report->findings[i];
    free(report->findings);
    report->findings = kept;
    report->count = count;
    report->counted = clients ? clients : count;
}

static report_t make_report(const health_t *health, const health_request_t *request)
{
    report_t report = {0};
    for (size_t i = 0; i < health->count; i++) {
        health_tally_add(&report.tally, &health->servers[i].tally);
        report.down += is_down(&health->servers[i]);
        report.unselected += health->servers[i].unselected;
    }
    report.findings = health_findings(health, &report.count);
    health_rank(report.findings, report.count);
    report.counted = report.count;
    if (request->client)
        narrow_to_client(&report);
    return report;
}

/* Every server has answered, and yet there is no client to report on. */
static void print_absence(const report_t *report, const health_request_t *request, burpmq_t *mq)
{
    if (report->unselected)
        fputs(HEALTH_NONE_SELECTED, stdout);
    else
        print_text(fleet_explain_absence(mq, request->server, request->client, true).text,
                   FINDING_MOST);
}

static exit_code_t print_report(const health_t *health, const health_request_t *request,
                                burpmq_t *mq)
{
    report_t report = make_report(health, request);
    bool is_empty = !report.counted && !report.tally.clients;
    severity_t severity = report.counted ? report.findings->severity : SEVERITY_OK;
    if (is_empty)
        severity = SEVERITY_UNKNOWN;
    begin_line(severity);
    if (is_empty)
        print_absence(&report, request, mq);
    else
        print_summary(&report);
    print_data(&report, request);
    print_details(&report);
    free(report.findings);
    return (exit_code_t)severity_code(severity);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    health_request_t request;
    problem_t problem;
    if (!health_request_read(&request, options, &problem))
        return give_up(problem.text);
    request.problems_only = !request.client;
    health_t health;
    exit_code_t code = health_survey(&health, &request, mq) ? print_report(&health, &request, mq)
                                                            : give_up(health.failure.problem.text);
    health_check_filters(&health, &request);
    health_clear(&health);
    health_request_clear(&request);
    return code;
}

const command_t command_check = {
    .name = "check",
    .arguments = "[CLIENT]",
    .most = 1,
    .summary = "check the backups, as a Nagios plugin",
    .details = "Prints the health of every client, or of CLIENT: a line with performance data,\n"
               "and then the worst problems, one to a line.\n"
               "Exit codes: 0 OK, 1 warning, 2 critical, 3 unknown or bad usage.",
    .examples = "check --exclude 'laptop*'\n"
                "check web1 --warn 26h --crit 3d",
    .options = (OPTIONS_TO_ASK & ~WITH(JSON)) | OPTIONS_FOR_HEALTH,
    .run = run,
    .give_up = give_up,
};
