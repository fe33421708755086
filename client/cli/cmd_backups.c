/* burpmq backups: a client's backups, with the figures from each one's backup_stats. */
#include <inttypes.h>

#include "base/runtime/human.h"
#include "client/cli/command.h"
#include "client/cli/grid.h"
#include "client/cli/target.h"
#include "proto/status.h"

static void print_table(const json_t *backups)
{
    grid_t *grid = grid_new(">BACKUP,DATE,>AGE,>FILES,>SIZE,>DURATION,FLAGS");
    JSON_FOREACH(backup, backups) {
        const json_t *number = json_get(backup, "number");
        int64_t timestamp = json_integer(backup, "timestamp");
        grid_add(grid, number ? number->value.data : "-");
        grid_add(grid, human_date(timestamp).text);
        grid_add(grid, human_age(timestamp).text);
        grid_add(grid, human_count(answer_figure(backup, "files")).text);
        grid_add(grid, human_size(answer_figure(backup, "bytes")).text);
        grid_add(grid, human_duration(answer_figure(backup, "seconds")).text);
        grid_add_list(grid, json_get(backup, "flags"));
    }
    grid_print(&grid);
}

static void print_json(const char *client, const json_t *backups)
{
    static const char *const figures[] = {"timestamp", "files", "bytes", "seconds"};
    fputs("{\"client\":", stdout);
    output_string(bytes_of(client));
    fputs(",\"backups\":[", stdout);
    JSON_FOREACH(backup, backups) {
        const json_t *flags = json_get(backup, "flags");
        printf("{\"number\":%" PRId64, json_integer(backup, "number"));
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            output_figure(figures[i], answer_figure(backup, figures[i]));
        fputs(",\"flags\":", stdout);
        output_json(json_first(flags) ? flags->span : bytes_of("[]"));
        fputs(backup->next ? "}," : "}", stdout);
    }
    puts("]}");
}

static exit_code_t report_missing_figures(const json_t *backups)
{
    exit_code_t worst = CODE_DONE;
    JSON_FOREACH(backup, backups) {
        status_t status = status_parse(bytes_of(json_text(backup, "error")));
        /* One that is not found has been deleted since it was listed. */
        if (!json_get(backup, "error") || status == STATUS_NOT_FOUND)
            continue;
        output_note("no figures for backup %" PRId64 ": %s", json_integer(backup, "number"),
                    json_text(backup, "message"));
        worst = MAX(worst, exit_code_of((burpmq_status_t)status));
    }
    return worst;
}

static exit_code_t list(const target_t *target, const json_t *backups)
{
    if (target->options->value[OPTION_JSON])
        print_json(target->client, backups);
    else
        print_table(backups);
    return report_missing_figures(backups);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    answer_t answer = {0};
    target_t target;
    bool answered = target_open(&target, options, mq, &answer.failure) &&
                    answer_call(&answer, mq, "backups", target.client, NULL);
    exit_code_t code = answered ? list(&target, json_get(answer.json, "backups"))
                                : target_report(&target, &answer.failure);
    answer_clear(&answer);
    return code;
}

const command_t command_backups = {
    .name = "backups",
    .arguments = "CLIENT",
    .least = 1,
    .most = 1,
    .summary = "list a client's backups",
    .details = "Lists a client's backups, newest first. FILES and SIZE count all that a backup\n"
               "holds, changed or not. One flagged working or finishing is running, or was\n"
               "interrupted.",
    .examples = "backups web1\n"
                "backups lyon/db1 --json",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
