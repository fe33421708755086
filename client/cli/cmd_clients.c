/* burpmq clients: every server's clients, each with its last finished backup. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/backup.h"
#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/grid.h"
#include "client/cli/human.h"

static void add_client(grid_t *grid, const char *server, const json_t *client)
{
    const json_t *latest = backup_latest(client);
    int64_t timestamp = json_integer(latest, "timestamp");
    grid_add(grid, server);
    grid_add(grid, json_text(client, "name"));
    grid_add(grid, json_text(client, "run_status"));
    const json_t *number = json_get(latest, "number");
    grid_add(grid, number ? number->value.data : "-");
    grid_add(grid, latest ? human_date(timestamp).text : "never");
    grid_add(grid, human_age(timestamp).text);
    grid_add_list(grid, json_get(client, "labels"));
}

static void print_table(const fleet_t *fleet)
{
    grid_t *grid = grid_new("SERVER,CLIENT,STATUS,>BACKUP,DATE,>AGE,LABELS");
    for (size_t i = 0; i < fleet->count; i++) {
        const fleet_server_t *server = &fleet->servers[i];
        const failure_t *failure = &server->clients.failure;
        JSON_FOREACH(client, json_get(server->clients.json, "clients"))
            add_client(grid, server->name, client);
        if (answer_client(&server->clients))
            continue;
        problem_t text = {"no clients"};
        if (failure->status != BURPMQ_OK)
            problem_set(&text, "%s: %s",
                        failure->status == BURPMQ_UNAVAILABLE ? "down"
                                                              : burpmq_status_name(failure->status),
                        failure->problem.text);
        grid_add(grid, server->name);
        grid_add_rest(grid, text.text);
    }
    grid_print(&grid);
}

static void print_client(const json_t *client)
{
    const json_t *labels = json_get(client, "labels");
    const json_t *latest = backup_latest(client);
    fputs("{\"name\":", stdout);
    output_string(bytes_of(json_text(client, "name")));
    fputs(",\"status\":", stdout);
    output_string(bytes_of(json_text(client, "run_status")));
    fputs(",\"labels\":", stdout);
    output_json(json_first(labels) ? labels->span : bytes_of("[]"));
    if (latest)
        printf(",\"last_backup\":{\"number\":%" PRId64 ",\"timestamp\":%" PRId64 "}}",
               json_integer(latest, "number"), json_integer(latest, "timestamp"));
    else
        fputs(",\"last_backup\":null}", stdout);
}

static void print_json(const fleet_t *fleet)
{
    fputs("{\"servers\":[", stdout);
    for (size_t i = 0; i < fleet->count; i++) {
        const answer_t *answer = &fleet->servers[i].clients;
        printf("%s{\"name\":", i ? "," : "");
        output_string(bytes_of(fleet->servers[i].name));
        putchar(',');
        if (answer->json) {
            fputs("\"clients\":[", stdout);
            JSON_FOREACH(client, json_get(answer->json, "clients")) {
                print_client(client);
                fputs(client->next ? "," : "", stdout);
            }
            putchar(']');
        } else {
            output_error_members(answer->failure.status, answer->failure.problem.text);
        }
        putchar('}');
    }
    puts("]}");
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    fleet_t fleet;
    exit_code_t worst = CODE_DONE;
    if (!fleet_survey(&fleet, options, mq))
        worst = output_failure(options, &fleet.census.failure);
    else if (options->value[OPTION_JSON])
        print_json(&fleet);
    else
        print_table(&fleet);

    /* Said again, for whoever has piped the list into something. */
    for (size_t i = 0; i < fleet.count; i++) {
        const failure_t *failure = &fleet.servers[i].clients.failure;
        if (failure->status != BURPMQ_OK && !isatty(STDOUT_FILENO) && output_flush())
            output_note("%s: %s: %s", fleet.servers[i].name, burpmq_status_name(failure->status),
                        failure->problem.text);
        worst = MAX(worst, exit_code_of(failure->status));
    }
    fleet_clear(&fleet);
    return worst;
}

const command_t command_clients = {
    .name = "clients",
    .arguments = "",
    .summary = "list every server's clients and their last backups",
    .details = "Lists the clients of every server, or of --server, each with its last finished\n"
               "backup. A server that is down has a line that says why, and makes the exit\n"
               "code 3.",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
