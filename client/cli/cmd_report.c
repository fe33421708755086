/* burpmq report: how each client's backups went over a period, and what is not OK now. */
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/report/formats.h"
#include "client/cli/report/wording.h"
#include "client/cli/when.h"

#define DEFAULT_PERIOD "30d"

static bool read_options(const options_t *options, health_request_t *request, int64_t *since,
                         problem_t *problem)
{
    char *const *value = options->value;
    if (!!value[OPTION_CSV] + !!value[OPTION_HTML] + !!value[OPTION_JSON] > 1)
        return FAIL(problem, "give only one of --csv, --html and --json");
    if (!when_parse(value[OPTION_SINCE] ? value[OPTION_SINCE] : DEFAULT_PERIOD, time(NULL), since,
                    problem))
        return FAIL(problem, "--since %s", problem->text);
    return health_request_read(request, options, problem);
}

static exit_code_t refuse_unknown_client(const options_t *options, const fleet_report_t *report,
                                         burpmq_t *mq)
{
    size_t unselected = 0;
    for (size_t i = 0; i < report->health.count; i++)
        unselected += report->health.servers[i].unselected;
    failure_t failure = {BURPMQ_NOT_FOUND, {HEALTH_NONE_SELECTED}};
    if (!unselected)
        failure.problem =
            fleet_explain_absence(mq, report->request->server, report->request->client, true);
    return output_failure(options, &failure);
}

/* What the report lacks goes to standard error too, since a file or a pipe may not be read. */
static exit_code_t conclude(const fleet_report_t *report)
{
    bool redirected = !isatty(STDOUT_FILENO) && output_flush();
    exit_code_t worst = CODE_DONE;
    size_t clients = 0;
    for (size_t i = 0; i < report->count; i++) {
        const site_t *site = &report->sites[i];
        if (site_has_failed(site) && redirected)
            output_note("the report lacks %s: %s: %s", site->name,
                        burpmq_status_name(site->failure.status), site->failure.problem.text);
        worst = MAX(worst, exit_code_of(site->failure.status));
        clients += site->count;
    }
    if (clients || worst != CODE_DONE)
        return worst;
    if (redirected)
        output_note("the report is empty: %s",
                    wording_absence(report->sites, report->request).text);
    return CODE_NOT_FOUND;
}

static exit_code_t print_report(const options_t *options, const fleet_report_t *report,
                                burpmq_t *mq)
{
    if (!report->count)
        return refuse_unknown_client(options, report, mq);
    if (options->value[OPTION_JSON])
        report_print_json(report);
    else if (options->value[OPTION_CSV])
        report_print_csv(report);
    else if (options->value[OPTION_HTML])
        report_print_html(report);
    else
        report_print_table(report);
    return conclude(report);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    health_request_t request;
    int64_t since;
    problem_t problem;
    if (!read_options(options, &request, &since, &problem)) {
        output_note("%s", problem.text);
        return CODE_BAD_USAGE;
    }
    request.waits_for_all = true;
    fleet_report_t report;
    exit_code_t code =
        fleet_report_gather(&report, &request, since, options->value[OPTION_HTML], mq)
            ? print_report(options, &report, mq)
            : output_failure(options, &report.health.failure);
    health_check_filters(&report.health, &request);
    fleet_report_clear(&report);
    health_request_clear(&request);
    return code;
}

const command_t command_report = {
    .name = "report",
    .arguments = "[CLIENT]",
    .most = 1,
    .summary = "report on the backups of the last 30 days",
    .details = "For each client of every server, or for CLIENT or SERVER/CLIENT: the attempts\n"
               "since WHEN (default: " DEFAULT_PERIOD
               "), their success rate, the last good backup, its size,\n"
               "the growth, the mean duration, and what is not OK now. --html adds calendars\n"
               "and charts. A server that does not answer in full is named in the report, and\n"
               "makes the exit code 3.",
    .examples = "report --since 7d\n"
                "report --html > report.html",
    .options = OPTIONS_TO_ASK | OPTIONS_FOR_HEALTH | WITH(SINCE) | WITH(CSV) | WITH(HTML),
    .run = run,
};
