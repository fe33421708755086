/* burpmq clients: every server's clients, each with its health and its last good backup. */
#include <inttypes.h>
#include <unistd.h>

#include "base/runtime/human.h"
#include "client/cli/command.h"
#include "client/cli/grid.h"
#include "client/cli/health/survey.h"

static void add_client(grid_t *grid, const char *server, const health_client_t *client)
{
    char number[24] = "-";
    if (client->number)
        snprintf(number, sizeof number, "%" PRId64, client->number);
    json_t *labels = json_parse(bytes_of(client->labels));
    grid_add(grid, server);
    grid_add(grid, client->name);
    grid_add(grid, health_state_name(client->state));
    grid_add(grid, number);
    grid_add(grid, client->number ? human_date(client->timestamp).text : "-");
    grid_add(grid, human_age(client->timestamp).text);
    grid_add_list(grid, labels);
    grid_add(grid, client->cause);
    json_destroy(&labels);
}

static void print_table(const health_t *health, severity_t least)
{
    grid_t *grid = grid_new("SERVER,CLIENT,STATE,>BACKUP,LAST GOOD,>AGE,LABELS,NOTE");
    bool all_well = true;
    for (size_t i = 0; i < health->count; i++) {
        const health_server_t *server = &health->servers[i];
        for (size_t k = 0; k < server->count; k++) {
            all_well &= server->clients[k].severity < least;
            if (server->clients[k].severity >= least)
                add_client(grid, server->name, &server->clients[k]);
        }
        if (server->count || server->excluded)
            continue;
        all_well = false;
        const failure_t *failure = &server->failure;
        problem_t text = {"no clients"};
        if (failure->status != BURPMQ_OK)
            problem_set(&text, "%s: %s",
                        failure->status == BURPMQ_UNAVAILABLE ? "unreachable"
                                                              : burpmq_status_name(failure->status),
                        failure->problem.text);
        grid_add(grid, server->name);
        grid_add_rest(grid, text.text);
    }
    grid_print(&grid);
    if (all_well)
        puts("No client needs attention.");
}

static void print_client(const health_client_t *client)
{
    fputs("{\"name\":", stdout);
    output_string(bytes_of(client->name));
    printf(",\"state\":\"%s\",\"severity\":\"%s\",\"note\":", health_state_name(client->state),
           severity_name(client->severity));
    output_string(bytes_of(client->cause));
    fputs(",\"run_status\":", stdout);
    output_string(bytes_of(client->run_status));
    fputs(",\"labels\":", stdout);
    output_json(bytes_of(client->labels));
    if (!client->number) {
        fputs(",\"last_backup\":null}", stdout);
        return;
    }
    printf(",\"last_backup\":{\"number\":%" PRId64 ",\"timestamp\":%" PRId64, client->number,
           client->timestamp);
    output_figure("files", client->stats.files);
    output_figure("bytes", client->stats.bytes);
    output_figure("warnings", client->stats.warnings);
    fputs("}}", stdout);
}

static void print_clients(const health_server_t *server, severity_t least)
{
    const char *separator = "";
    fputs("\"clients\":[", stdout);
    for (size_t i = 0; i < server->count; i++) {
        if (server->clients[i].severity < least)
            continue;
        fputs(separator, stdout);
        print_client(&server->clients[i]);
        separator = ",";
    }
    putchar(']');
}

static void print_json(const health_t *health, severity_t least)
{
    fputs("{\"servers\":[", stdout);
    for (size_t i = 0; i < health->count; i++) {
        const health_server_t *server = &health->servers[i];
        printf("%s{\"name\":", i ? "," : "");
        output_string(bytes_of(server->name));
        putchar(',');
        if (server->failure.status == BURPMQ_OK)
            print_clients(server, least);
        else
            output_error_members(server->failure.status, server->failure.problem.text);
        putchar('}');
    }
    puts("]}");
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    health_rules_t rules;
    problem_t problem;
    if (!health_read_rules(&rules, options, &problem)) {
        output_note("%s", problem.text);
        return CODE_BAD_USAGE;
    }
    health_t health;
    severity_t least = options->value[OPTION_PROBLEMS] ? SEVERITY_WARNING : SEVERITY_OK;
    exit_code_t worst = CODE_DONE;
    if (!health_survey(&health, &rules, mq))
        worst = output_failure(options, &health.failure);
    else if (options->value[OPTION_JSON])
        print_json(&health, least);
    else
        print_table(&health, least);

    /* Said again, for whoever has piped the list into something. */
    for (size_t i = 0; i < health.count; i++) {
        const failure_t *failure = &health.servers[i].failure;
        if (failure->status != BURPMQ_OK && !isatty(STDOUT_FILENO) && output_flush())
            output_note("%s: %s: %s", health.servers[i].name, burpmq_status_name(failure->status),
                        failure->problem.text);
        worst = MAX(worst, exit_code_of(failure->status));
    }
    health_clear(&health);
    return worst;
}

const command_t command_clients = {
    .name = "clients",
    .arguments = "",
    .summary = "list every server's clients and their health",
    .details = "Lists the clients of every server, or of --server, each with its last good\n"
               "backup and its state: good, running, old, failed, empty or never. A server that\n"
               "is unreachable has a line that says why, and makes the exit code 3.",
    .options = OPTIONS_TO_ASK | OPTIONS_TO_JUDGE | WITH(PROBLEMS),
    .run = run,
};
