/* burpmq check: the fleet's health, as a plugin for Nagios and its kin. */
#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "base/runtime/text.h"
#include "client/cli/command.h"
#include "client/cli/health/survey.h"

enum { NAMED_MAX = 8 }; /* monitoring systems cut long lines, and the figures come last */

typedef struct {
    severity_t severity;
    char *text;
} finding_t;

typedef struct {
    finding_t *findings;
    size_t finding_count;
    severity_t severity;
    size_t clients, troubled, unreachable, in_state[HEALTH_STATE_COUNT];
    const health_client_t *last;
} tally_t;

/* A bar would start the performance data. */
static void print_text(const char *text)
{
    char *printable = text_printable(bytes_of(text));
    for (const char *c = printable; *c; c++)
        if (*c == '|')
            fputs("\\x7c", stdout);
        else
            putchar(*c);
    free(printable);
}

static void print_verdict(severity_t severity)
{
    fputs("BURPMQ ", stdout);
    for (const char *c = severity_name(severity); *c; c++)
        putchar(toupper(*c));
    fputs(" - ", stdout);
}

static exit_code_t give_up(const char *reason)
{
    print_verdict(SEVERITY_UNKNOWN);
    print_text(reason);
    putchar('\n');
    return (exit_code_t)severity_code(SEVERITY_UNKNOWN);
}

/* Takes `text`. */
static void add_finding(tally_t *tally, severity_t severity, char *text)
{
    tally->findings = must_grow(tally->findings, tally->finding_count, sizeof *tally->findings);
    finding_t *finding = &tally->findings[tally->finding_count++];
    finding->severity = severity;
    finding->text = text;
    tally->severity = MAX(tally->severity, severity);
}

static char *describe(const char *server, const health_client_t *client)
{
    return must_format("%s/%s %s%s%s%s%s%s", server, client->name, health_state_name(client->state),
                       client->number ? ", last good " : "",
                       client->number ? human_age(client->timestamp).text : "",
                       *client->cause ? " (" : "", client->cause, *client->cause ? ")" : "");
}

static void count_server(tally_t *tally, const health_server_t *server, const health_rules_t *rules)
{
    if (server->failure.status != BURPMQ_OK) {
        tally->unreachable++;
        add_finding(tally,
                    server->failure.status == BURPMQ_DENIED ? SEVERITY_UNKNOWN : SEVERITY_CRITICAL,
                    must_format("%s unreachable (%s)", server->name, server->failure.problem.text));
    } else if (!server->count && !server->excluded && !rules->client) {
        add_finding(tally, SEVERITY_UNKNOWN,
                    must_format("%s shows no clients (run burpmq doctor)", server->name));
    }
}

static void count_client(tally_t *tally, const char *server, const health_client_t *client,
                         const health_rules_t *rules)
{
    tally->last = client;
    tally->clients++;
    tally->in_state[client->state]++;
    tally->troubled += client->severity != SEVERITY_OK;
    if (client->severity != SEVERITY_OK || rules->client)
        add_finding(tally, client->severity, describe(server, client));
}

/* The worst come first. */
static void print_findings(const tally_t *tally)
{
    size_t named = 0;
    for (int severity = SEVERITY_CRITICAL; severity >= SEVERITY_OK; severity--)
        for (size_t i = 0; i < tally->finding_count && named < NAMED_MAX; i++)
            if ((int)tally->findings[i].severity == severity) {
                fputs(named++ ? "; " : "", stdout);
                print_text(tally->findings[i].text);
            }
    if (named < tally->finding_count)
        printf("; and %zu more", tally->finding_count - named);
}

static void print_figures_of(const health_client_t *client, const health_rules_t *rules)
{
    printf(" age=%" PRId64 "s;%" PRId64 ";%" PRId64, time(NULL) - MAX(client->timestamp, 0),
           rules->warn, rules->crit);
    if (client->stats.files >= 0)
        printf(" files=%" PRId64 " size=%" PRId64 "B warnings=%" PRId64, client->stats.files,
               client->stats.bytes, client->stats.warnings);
}

static void print_line(const tally_t *tally, const health_rules_t *rules)
{
    print_verdict(tally->severity);
    if (!tally->finding_count)
        printf("%zu client%s backed up", tally->clients, tally->clients == 1 ? " is" : "s are");
    print_findings(tally);
    printf(" | clients=%zu problems=%zu unreachable=%zu", tally->clients, tally->troubled,
           tally->unreachable);
    for (health_state_t state = 0; state < HEALTH_STATE_COUNT; state++)
        printf(" %s=%zu", health_state_name(state), tally->in_state[state]);
    if (rules->client && tally->clients == 1 && tally->last->number)
        print_figures_of(tally->last, rules);
    putchar('\n');
}

static exit_code_t report(const health_t *health, const health_rules_t *rules)
{
    tally_t tally = {0};
    const health_server_t *end = health->servers + health->count;
    for (const health_server_t *server = health->servers; server < end; server++)
        count_server(&tally, server, rules);
    for (const health_server_t *server = health->servers; server < end; server++)
        for (size_t i = 0; i < server->count; i++)
            count_client(&tally, server->name, &server->clients[i], rules);
    if (!tally.clients && !tally.finding_count)
        add_finding(&tally, SEVERITY_UNKNOWN,
                    rules->client ? must_format("found no client named \"%s\"", rules->client)
                                  : must_format("--exclude leaves no client"));
    print_line(&tally, rules);
    for (size_t i = 0; i < tally.finding_count; i++)
        free(tally.findings[i].text);
    free(tally.findings);
    return (exit_code_t)severity_code(tally.severity);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    health_rules_t rules;
    problem_t problem;
    if (!health_read_rules(&rules, options, &problem))
        return give_up(problem.text);
    rules.client = options->words[0];
    health_t health;
    exit_code_t code = health_survey(&health, &rules, mq) ? report(&health, &rules)
                                                          : give_up(health.failure.problem.text);
    health_clear(&health);
    return code;
}

const command_t command_check = {
    .name = "check",
    .arguments = "[CLIENT]",
    .most = 1,
    .summary = "check the backups, as a Nagios plugin",
    .details = "Judges every client, or CLIENT, and prints one line with performance data.\n"
               "Exit codes: 0 OK, 1 warning, 2 critical, 3 unknown or bad usage.",
    .options = (OPTIONS_TO_ASK & ~WITH(JSON)) | OPTIONS_TO_JUDGE,
    .run = run,
    .give_up = give_up,
};
