/* burpmq status: the broker's view of its servers. burp is not asked. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/grid.h"
#include "client/cli/server_problem.h"

/* A child that is warming up after a failure does not make a server any less down. */
static bool is_down(const json_t *server)
{
    return json_integer(server, "children_ready") == 0 &&
           (json_integer(server, "children_warming") == 0 || *server_children_problem(server));
}

static const char *state_of(const json_t *server)
{
    if (is_down(server))
        return "down";
    return json_integer(server, "children_ready") ? "up" : "starting";
}

static void add_server(grid_t *grid, const json_t *server)
{
    static const char *const counts[] = {"children_busy",   "queued",       "requests",
                                         "requests_failed", "burp_queries", "memory_hits",
                                         "memory_misses"};
    char *children = must_format("%" PRId64 "/%" PRId64, json_integer(server, "children_ready"),
                                 json_integer(server, "children_wanted"));
    grid_add(grid, json_text(server, "name"));
    grid_add(grid, state_of(server));
    grid_add(grid, human_count(json_integer(server, "workers")).text);
    grid_add(grid, children);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        grid_add(grid, human_count(json_integer(server, counts[i])).text);
    char *memory = must_format("%s/%s", human_size(json_integer(server, "memory_bytes")).text,
                               human_size(json_integer(server, "memory_budget")).text);
    grid_add(grid, memory);
    grid_add(grid, human_size(answer_figure(server, "catalog_bytes")).text);
    grid_add(grid, human_count(answer_figure(server, "catalog_backlog")).text);
    free(memory);
    free(children);
}

static void print_problem(const json_t *server, const char *problem)
{
    if (!*problem)
        return;
    char *line = must_format("%s: %s", json_text(server, "name"), problem);
    putchar('\n');
    output_text(bytes_of(line));
    putchar('\n');
    free(line);
}

static void print_table(const json_t *servers, const char *only)
{
    grid_t *grid = grid_new("SERVER,STATE,>WORKERS,>CHILDREN,>BUSY,>QUEUED,"
                            ">REQUESTS,>FAILED,>TO BURP,>HITS,>MISSES,>MEMORY,>CATALOG,>BACKLOG");
    JSON_FOREACH(server, servers)
        if (fleet_includes(server, only))
            add_server(grid, server);
    grid_print(&grid);

    JSON_FOREACH(server, servers) {
        if (fleet_includes(server, only)) {
            print_problem(server, server_children_problem(server));
            print_problem(server, server_data_problem(server));
        }
    }
}

/* The broker's JSON, less the servers that were not asked about. */
static void print_json(const json_t *stats, const json_t *servers, const char *only)
{
    bytes_t rest = stats->span;
    if (only && json_first(servers)) {
        size_t start = (size_t)(servers->span.data - rest.data);
        output_json((bytes_t){rest.data, start + 1});
        JSON_FOREACH(server, servers)
            if (fleet_includes(server, only))
                output_json(server->span);
        rest = bytes_after(rest, start + servers->span.size - 1);
    }
    output_json(rest);
    putchar('\n');
}

static exit_code_t report(const options_t *options, const json_t *stats)
{
    const char *only = options->value[OPTION_SERVER];
    const json_t *servers = json_get(stats, "servers");
    if (options->value[OPTION_JSON])
        print_json(stats, servers, only);
    else
        print_table(servers, only);

    size_t count = 0, down = 0;
    JSON_FOREACH(server, servers) {
        count += fleet_includes(server, only);
        down += fleet_includes(server, only) && is_down(server);
    }
    if (!count && only)
        output_note("the broker knows no server named %s for this key", only);
    else if (!count)
        output_note(FLEET_IS_EMPTY);
    return count && !down ? CODE_DONE : CODE_NO_ANSWER;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    answer_t stats = {0};
    answer_take(&stats, burpmq_servers(mq));
    exit_code_t code =
        stats.json ? report(options, stats.json) : output_failure(options, &stats.failure);
    answer_clear(&stats);
    return code;
}

const command_t command_status = {
    .name = "status",
    .arguments = "",
    .summary = "show each server's workers, children and load",
    .details = "Shows the broker's view of every server, or of --server. CHILDREN is ready of\n"
               "wanted. CATALOG is the catalog's size on disk, and BACKLOG counts the backups\n"
               "that wait to be catalogued. A server that is down makes the exit code 3.\n"
               "--json has more figures.",
    .examples = "status\n"
                "status --server lyon --json",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
