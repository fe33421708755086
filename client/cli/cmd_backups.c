/* burpmq backups: a client's backups, with the figures from each one's backup_stats. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/backup.h"
#include "client/cli/command.h"
#include "client/cli/grid.h"

typedef struct {
    const json_t *backup;
    answer_t stats;
} row_t;

static void print_table(const row_t *rows, size_t count)
{
    grid_t *grid = grid_new(">BACKUP,DATE,>AGE,>FILES,>SIZE,>DURATION,FLAGS");
    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_get(rows[i].backup, "number");
        int64_t timestamp = json_integer(rows[i].backup, "timestamp");
        backup_stats_t stats = backup_stats(answer_backup(&rows[i].stats));
        grid_add(grid, number ? number->value.data : "-");
        grid_add(grid, human_date(timestamp).text);
        grid_add(grid, human_age(timestamp).text);
        grid_add(grid, human_count(stats.files).text);
        grid_add(grid, human_size(stats.bytes).text);
        grid_add(grid, human_duration(stats.seconds).text);
        grid_add_list(grid, json_get(rows[i].backup, "flags"));
    }
    grid_print(&grid);
}

static void print_json(bytes_t client, const row_t *rows, size_t count)
{
    fputs("{\"client\":", stdout);
    output_string(client);
    fputs(",\"backups\":[", stdout);
    for (size_t i = 0; i < count; i++) {
        const json_t *flags = json_get(rows[i].backup, "flags");
        backup_stats_t stats = backup_stats(answer_backup(&rows[i].stats));
        printf("%s{\"number\":%" PRId64, i ? "," : "", json_integer(rows[i].backup, "number"));
        output_figure("timestamp", json_integer(rows[i].backup, "timestamp"));
        output_figure("files", stats.files);
        output_figure("bytes", stats.bytes);
        output_figure("seconds", stats.seconds);
        fputs(",\"flags\":", stdout);
        output_json(json_first(flags) ? flags->span : bytes_of("[]"));
        putchar('}');
    }
    puts("]}");
}

static exit_code_t list(const options_t *options, burpmq_t *mq, bytes_t name, const json_t *client)
{
    row_t *rows = NULL;
    size_t count = 0;
    JSON_FOREACH(backup, json_get(client, "backups")) {
        rows = must_grow(rows, count, sizeof *rows);
        rows[count++] = (row_t){.backup = backup};
    }
    query_t query = {.kind = QUERY_LOG, .client = name, .log = bytes_of("backup_stats")};
    for (size_t i = 0; i < count; i++) {
        query.backup = (uint32_t)json_integer(rows[i].backup, "number");
        if (json_lists(json_get(rows[i].backup, "logs"), "list", "backup_stats"))
            answer_ask(&rows[i].stats, mq, &query);
    }
    answers_wait(mq);

    if (options->value[OPTION_JSON])
        print_json(name, rows, count);
    else
        print_table(rows, count);

    exit_code_t worst = CODE_DONE;
    for (size_t i = 0; i < count; i++) {
        const failure_t *failure = &rows[i].stats.failure;
        /* One that is not found has been deleted since it was listed. */
        if (failure->status != BURPMQ_OK && failure->status != BURPMQ_NOT_FOUND) {
            output_note("no figures for backup %" PRId64 ": %s",
                        json_integer(rows[i].backup, "number"), failure->problem.text);
            worst = MAX(worst, exit_code_of(failure->status));
        }
        answer_clear(&rows[i].stats);
    }
    free(rows);
    return worst;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    query_t query = {.kind = QUERY_CLIENT, .client = bytes_of(options->words[0])};
    answer_t answer = {0};
    exit_code_t code = answer_get(&answer, mq, &query)
                           ? list(options, mq, query.client, answer_client(&answer))
                           : output_failure(options, &answer.failure);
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
    .options = OPTIONS_TO_ASK,
    .run = run,
};
