/* burpmq clients: every server's clients, each with its health and its last good backup. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/runtime/human.h"
#include "client/cli/command.h"
#include "client/cli/grid.h"
#include "client/cli/health/survey.h"

static void add_client(grid_t *grid, const verdict_t *client)
{
    char number[24] = "-";
    if (client->number)
        snprintf(number, sizeof number, "%" PRId64, client->number);
    json_t *labels = json_parse(bytes_of(client->labels));
    grid_add(grid, client->name);
    grid_add(grid, client->state_name);
    grid_add(grid, number);
    grid_add(grid, client->number ? human_date(client->timestamp).text : "-");
    grid_add(grid, human_age(client->ended).text);
    grid_add_list(grid, labels);
    grid_add(grid, client->note);
    json_destroy(&labels);
}

static void add_server_problem(grid_t *grid, const failure_t *failure)
{
    problem_t text = {"no clients"};
    if (failure->status != BURPMQ_OK)
        problem_set(&text, "%s: %s",
                    failure->status == BURPMQ_UNAVAILABLE ? "down"
                                                          : burpmq_status_name(failure->status),
                    failure->problem.text);
    grid_add_rest(grid, text.text);
}

static void print_table(const health_t *health, const health_finding_t *findings, size_t count)
{
    grid_t *grid = grid_new("SERVER,CLIENT,STATE,>BACKUP,LAST GOOD,>AGE,LABELS,NOTE");
    for (size_t i = 0; i < count; i++) {
        grid_add(grid, findings[i].server->name);
        if (findings[i].client)
            add_client(grid, findings[i].client);
        else
            add_server_problem(grid, &findings[i].server->failure);
    }
    grid_print(&grid);
    size_t selected = 0;
    for (size_t i = 0; i < health->count; i++)
        selected += health->servers[i].tally.clients;
    if (!count)
        puts(selected ? "No client needs attention." : HEALTH_NONE_SELECTED ".");
}

static void print_client(const verdict_t *client)
{
    fputs("{\"name\":", stdout);
    output_string(bytes_of(client->name));
    output_member("state", client->state_name);
    output_member("severity", severity_name(client->severity));
    output_member("note", client->note);
    output_member("run_status", client->run_status);
    fputs(",\"labels\":", stdout);
    output_json(bytes_of(client->labels));
    printf(",\"verdict_age\":%.1f", client->verdict_age);
    if (!client->number) {
        fputs(",\"last_backup\":null}", stdout);
        return;
    }
    printf(",\"last_backup\":{\"number\":%" PRId64 ",\"timestamp\":%" PRId64 ",\"ended\":%" PRId64,
           client->number, client->timestamp, client->ended);
    output_figure("files", client->files);
    output_figure("bytes", client->bytes);
    output_figure("warnings", client->warnings);
    fputs("}}", stdout);
}

static void print_clients(const health_server_t *server, const health_finding_t *findings,
                          size_t count)
{
    const char *separator = "";
    fputs("\"clients\":[", stdout);
    for (size_t i = 0; i < count; i++) {
        if (findings[i].server != server || !findings[i].client)
            continue;
        fputs(separator, stdout);
        print_client(findings[i].client);
        separator = ",";
    }
    putchar(']');
}

static void print_json(const health_t *health, const health_finding_t *findings, size_t count)
{
    fputs("{\"servers\":[", stdout);
    for (size_t i = 0; i < health->count; i++) {
        const health_server_t *server = &health->servers[i];
        printf("%s{\"name\":", i ? "," : "");
        output_string(bytes_of(server->name));
        putchar(',');
        if (server->failure.status == BURPMQ_OK)
            print_clients(server, findings, count);
        else
            output_error_members(server->failure.status, server->failure.problem.text);
        putchar('}');
    }
    puts("]}");
}

static void print_health(const health_t *health, const options_t *options)
{
    size_t count;
    health_finding_t *findings = health_findings(health, &count);
    if (options->value[OPTION_PROBLEMS])
        health_rank(findings, count);
    if (options->value[OPTION_JSON])
        print_json(health, findings, count);
    else
        print_table(health, findings, count);
    free(findings);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    health_request_t request;
    problem_t problem;
    if (!health_request_read(&request, options, &problem)) {
        output_note("%s", problem.text);
        return CODE_BAD_USAGE;
    }
    health_t health;
    exit_code_t worst = CODE_DONE;
    if (health_survey(&health, &request, mq))
        print_health(&health, options);
    else
        worst = output_failure(options, &health.failure);

    /* A pipe may filter out a failed server's line, so repeat it on standard error. */
    for (size_t i = 0; i < health.count; i++) {
        const failure_t *failure = &health.servers[i].failure;
        if (failure->status != BURPMQ_OK && !isatty(STDOUT_FILENO) && output_flush())
            output_note("%s: %s: %s", health.servers[i].name, burpmq_status_name(failure->status),
                        failure->problem.text);
        worst = MAX(worst, exit_code_of(failure->status));
    }
    health_check_filters(&health, &request);
    health_clear(&health);
    health_request_clear(&request);
    return worst;
}

const command_t command_clients = {
    .name = "clients",
    .arguments = "",
    .summary = "list every client, with its state and last good backup",
    .details = "Lists the clients of every server, or of --server. Each has its last good backup\n"
               "and its state: good, running, old, failed, shrunk, empty, unknown or never. AGE\n"
               "is the time since that backup ended. A server that is down gets a line that says\n"
               "why, and makes the exit code 3.",
    .examples = "clients --problems\n"
                "clients --only 'web*' --warn 2d",
    .options = OPTIONS_TO_ASK | OPTIONS_FOR_HEALTH | WITH(PROBLEMS),
    .run = run,
};
