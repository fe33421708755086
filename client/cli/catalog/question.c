#include "client/cli/catalog/question.h"

#include "base/runtime/alloc.h"
#include "client/cli/catalog/row.h"
#include "client/cli/progress_bar.h"

/* As for a walk: a stream is idle for as long as its reader, perhaps a pager, takes nothing. */
enum { IDLE_SECONDS = 300 };

FILE *question_begin_params(question_t *question)
{
    FILE *params = must(open_memstream(&question->params, &question->params_size));
    fprintf(params, "{\"wait\":%s",
            question->target.options->value[OPTION_NO_WAIT] ? "false" : "true");
    return params;
}

void question_write_folder(FILE *params, const char *path)
{
    if (path) {
        fputs(",\"path\":", params);
        json_write_string(params, bytes_of(path));
    }
}

void question_send(question_t *question, const char *server, FILE *params)
{
    fputc('}', params);
    fclose(params);
    burpmq_set_server(question->target.mq, server);
    if (!question->target.options->value[OPTION_TIMEOUT])
        burpmq_set_timeout(question->target.mq, IDLE_SECONDS);

    question->parts = must_grow(question->parts, question->part_count, sizeof *question->parts);
    question_part_t *part = &question->parts[question->part_count++];
    *part = (question_part_t){.stream = must_be_submitted(burpmq_submit_stream(
                                  question->target.mq, question->method, question->target.client,
                                  must(question->params), NULL))};
    snprintf(part->server, sizeof part->server, "%s", server);
    free(question->params);
    question->params = NULL;
}

/* The servers work side by side, so the slowest decides how long it takes. */
static void show_progress(const question_t *question)
{
    catalog_progress_t all = {.seconds_left = -1};
    for (size_t i = 0; i < question->part_count; i++) {
        const catalog_progress_t *own = &question->parts[i].progress;
        all.done = catalog_sum(all.done, own->done);
        all.total = catalog_sum(all.total, own->total);
        if (own->total)
            all.seconds_left = MAX(all.seconds_left, own->seconds_left);
    }
    if (all.total <= 0)
        return;
    bool has_estimate = all.seconds_left >= 0;
    char *figures = must_format("%s of %s backups%s%s%s", human_count(all.done).text,
                                human_count(all.total).text, has_estimate ? ", about " : "",
                                has_estimate ? human_duration(all.seconds_left).text : "",
                                has_estimate ? " left" : "");
    progress_bar_show("Cataloguing", all.done, all.total, figures);
    free(figures);
}

static void take_row(question_t *question, question_part_t *part, const json_t *row,
                     result_fn *take, void *arg)
{
    const json_t *progress;
    switch (catalog_row_kind(row)) {
    case CATALOG_RESULT:
        progress_bar_hide();
        part->progress = (catalog_progress_t){0};
        question->result_count++;
        take(arg, row);
        break;
    case CATALOG_PROGRESS:
        progress = json_get(row, "progress");
        part->progress =
            (catalog_progress_t){json_integer(progress, "done"), json_integer(progress, "total"),
                                 answer_figure(progress, "seconds_left")};
        break;
    case CATALOG_MISSING:
        missing_add(&question->missing, part->server, row);
        break;
    case CATALOG_OTHER:
        break;
    }
}

static void take_chunk(question_t *question, question_part_t *part, bytes_t chunk, result_fn *take,
                       void *arg)
{
    for (; chunk.size && part->failure.status == BURPMQ_OK; bytes_skip(&chunk, "\n")) {
        json_t *row = catalog_row_parse(bytes_take_until(&chunk, '\n'), part->server);
        if (row) {
            take_row(question, part, row, take, arg);
        } else {
            part->failure = (failure_t){BURPMQ_BURP_ERROR, {"the worker sent an invalid row"}};
            burpmq_cancel(question->target.mq, part->stream);
        }
        json_destroy(&row);
    }
}

static void end_part(question_part_t *part, const burpmq_reply_t *reply)
{
    part->stream = 0;
    part->progress = (catalog_progress_t){0};
    if (part->failure.status == BURPMQ_OK) {
        part->failure.status = burpmq_reply_status(reply);
        problem_set(&part->failure.problem, "%s", burpmq_reply_message(reply));
    }
}

static question_part_t *part_of(question_t *question, const burpmq_reply_t *reply)
{
    question_part_t *part = question->parts;
    while (part->stream != burpmq_reply_id(reply))
        part++;
    return part;
}

void question_receive(question_t *question, result_fn *take, void *arg)
{
    for (size_t open = question->part_count; open && !question->is_abandoned;) {
        burpmq_reply_t *reply = burpmq_receive(question->target.mq, 0);
        if (!reply) {
            question->is_abandoned = !output_wait(burpmq_fd(question->target.mq), NEVER);
            continue;
        }
        question_part_t *part = part_of(question, reply);
        if (burpmq_reply_is_chunk(reply)) {
            take_chunk(question, part,
                       (bytes_t){burpmq_reply_data(reply), burpmq_reply_size(reply)}, take, arg);
        } else {
            end_part(part, reply);
            open--;
        }
        burpmq_reply_destroy(&reply);
        question->is_abandoned = !output_flush();
        show_progress(question);
    }
    progress_bar_hide();
}

void question_print_json(void *unused, const json_t *row)
{
    output_json(row->span);
    putchar('\n');
}

bool question_is_complete(const question_t *question)
{
    for (size_t i = 0; i < question->part_count; i++)
        if (question->parts[i].failure.status != BURPMQ_OK)
            return false;
    return question->failure.status == BURPMQ_OK && !question->missing.count &&
           !question->is_abandoned;
}

static exit_code_t report_parts(question_t *question)
{
    exit_code_t code = CODE_DONE;
    for (size_t i = 0; i < question->part_count; i++) {
        const question_part_t *part = &question->parts[i];
        burpmq_status_t status = part->failure.status;
        if (status == BURPMQ_OK)
            continue;
        if (question->target.client ||
            status == BURPMQ_BAD_QUERY) { /* which every server would repeat */
            question->failure = part->failure;
        } else {
            output_note("missing: results from %s: %s: %s", part->server,
                        burpmq_status_name(status), part->failure.problem.text);
            code = MAX(code, exit_code_of(status));
        }
    }
    return code;
}

exit_code_t question_end(question_t *question)
{
    bool is_written = output_flush() && !question->is_abandoned; /* the notes come last */
    missing_write(&question->missing, stderr);
    exit_code_t code = report_parts(question);
    failure_t *failure = &question->failure;
    target_explain(&question->target, failure);
    if (failure->status != BURPMQ_OK)
        output_note("%s: %s", burpmq_status_name(failure->status), failure->problem.text);
    code = MAX(code, exit_code_of(failure->status));
    if (question->missing.count || !is_written)
        code = MAX(code, CODE_NO_ANSWER);
    missing_clear(&question->missing);
    free(question->parts);
    *question = (question_t){0};
    return code;
}
