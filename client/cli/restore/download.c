#include "client/cli/restore/download.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/progress_bar.h"
#include "client/cli/restore/password.h"

/* The bytes of paths in one request, well within a broker's max_request. */
enum { BATCH_SIZE = 16000 };

#define PROGRESS_PERIOD MILLISECONDS(100)

typedef struct {
    FILE *out;
    char *text;
    size_t size;
} params_t;

/* Begins the parameters with as many paths as fit, and moves *paths past those. */
static void begin_params(params_t *params, char ***paths, const answer_t *choice)
{
    FILE *out = params->out = must(open_memstream(&params->text, &params->size));
    fputs("{\"ticket\":", out);
    json_write_string(out, bytes_of(json_text(choice->json, "ticket")));
    for (const char *lead = ",\"paths\":["; **paths && ftell(out) < BATCH_SIZE; lead = ",") {
        fputs(lead, out);
        json_write_string(out, bytes_of(*(*paths)++));
    }
    fputc(']', out);
}

bool download_start(download_t *download, bool wants_one_file)
{
    const char *only;
    char **paths = download->target.words;
    if (wants_one_file && !target_take_path(&download->target, &only, &download->failure))
        return false;
    answer_t choice = {0};
    while (!download->stream && choice.failure.status == BURPMQ_OK) {
        params_t params;
        begin_params(&params, &paths, &choice);
        if (!*paths) {
            fprintf(params.out,
                    ",\"backup\":%" PRIu32 ",\"one_file\":%s,\"password\":", download->backup,
                    wants_one_file ? "true" : "false");
            json_write_string(params.out, bytes_of(download->password));
        }
        fputc('}', params.out);
        fclose(params.out);
        if (!*paths)
            download->stream = must_be_submitted(burpmq_submit_stream(
                download->target.mq, "restore", download->target.client, params.text, NULL));
        else if (!answer_call(&choice, download->target.mq, "choose", download->target.client,
                              params.text))
            download->failure = choice.failure;
        free(params.text);
    }
    answer_clear(&choice);
    return download->stream != 0;
}

bool download_prepare(download_t *download)
{
    target_t *target = &download->target;
    const options_t *options = target->options;
    failure_t *failure = &download->failure;
    if (!target_open(target, options, target->mq, failure))
        return false;
    const char *word = target_take_backup_word(target);
    if (!target_choose_backup(target, word, &download->backup, failure))
        return false;
    if (!*target->words)
        return FAIL_AS(failure, BURPMQ_BAD_QUERY, "a PATH must follow the backup, %s", word);
    download->password = password_read(options, &failure->problem);
    failure->status = download->password ? BURPMQ_OK : BURPMQ_BAD_QUERY;
    return download->password != NULL;
}

static void show_bytes(const char *label, int64_t done, int64_t total)
{
    char *figures =
        must_format("%s of %s", human_size(MIN(done, total)).text, human_size(total).text);
    progress_bar_show(label, done, total, figures);
    free(figures);
}

static void show_progress(const json_t *progress)
{
    const char *stage = json_text(progress, "stage");
    if (strcmp(stage, "waiting") == 0)
        progress_bar_show("Waiting", 0, 0, "for other restores");
    else if (strcmp(stage, "listing") == 0)
        progress_bar_show("Listing", 0, 0, "the backup's files");
    else
        show_bytes("Restoring", json_integer(progress, "done"), json_integer(progress, "total"));
}

static void take_rows(download_t *download, bytes_t rows)
{
    for (; rows.size; bytes_skip(&rows, "\n")) {
        json_t *row = json_parse(bytes_take_until(&rows, '\n'));
        const json_t *archive = json_get(row, "archive");
        if (!row) {
            (void)FAIL_AS(&download->failure, BURPMQ_BURP_ERROR, "the worker sent an invalid row");
        } else if (archive) {
            download->is_in_archive = true;
            download->entries = json_integer(archive, "entries");
            download->bytes = json_integer(archive, "bytes");
        } else if (json_get(row, "progress")) {
            show_progress(json_get(row, "progress"));
        } else if (json_get(row, "outcome")) {
            progress_bar_hide();
            output_note("%s: %s: %s", json_text(row, "outcome"), json_text(row, "path"),
                        json_text(row, "reason"));
        }
        json_destroy(&row);
    }
}

static void note_piece(download_t *download, bytes_t piece)
{
    download->received += (int64_t)piece.size;
    if (download->is_quiet) {
        progress_bar_hide();
    } else if (clock_now() >= download->progress_due) {
        download->progress_due = clock_now() + PROGRESS_PERIOD;
        show_bytes("Receiving", download->received, download->bytes);
    }
}

bytes_t download_next(download_t *download)
{
    while (download->stream && download->failure.status == BURPMQ_OK) {
        burpmq_reply_destroy(&download->chunk);
        burpmq_reply_t *reply = download->chunk =
            burpmq_stream_read(download->target.mq, download->stream, -1);
        bytes_t data = {burpmq_reply_data(reply), burpmq_reply_size(reply)};
        if (!burpmq_reply_is_chunk(reply)) {
            download->stream = 0;
            (void)FAIL_AS(&download->failure, burpmq_reply_status(reply), "%s",
                          burpmq_reply_message(reply));
        } else if (!download->is_in_archive) {
            take_rows(download, data);
        } else if (data.size) {
            note_piece(download, data);
            return data;
        }
    }
    if (download->failure.status == BURPMQ_OK && !download->received)
        (void)FAIL_AS(&download->failure, BURPMQ_BURP_ERROR, "the worker sent no archive");
    return (bytes_t){0};
}

static la_ssize_t on_read(struct archive *reader, void *arg, const void **buffer)
{
    download_t *download = arg;
    bytes_t piece = download_next(download);
    *buffer = piece.data;
    return (la_ssize_t)piece.size;
}

void download_blame(download_t *download, struct archive *reader)
{
    if (download->failure.status == BURPMQ_OK)
        (void)FAIL_AS(&download->failure, BURPMQ_BURP_ERROR,
                      "the worker's archive cannot be read: %s", archive_error_string(reader));
}

struct archive *download_open(download_t *download)
{
    struct archive *reader = must(archive_read_new());
    archive_read_support_format_tar(reader);
    if (archive_read_open(reader, download, NULL, on_read, NULL) == ARCHIVE_OK)
        return reader;
    download_blame(download, reader);
    archive_read_free(reader);
    return NULL;
}

static void advise_on_paths(download_t *download)
{
    const options_t *options = download->target.options;
    const char *last = options->words[options->word_count - 1];
    problem_t *problem = &download->failure.problem;
    problem_set(problem, "%s. %s", problem->text,
                path_is_absolute(last)
                    ? "`burpmq find` or `burpmq history` shows which backups have a file"
                    : "A path starts with / or a drive, and --to says where the files go");
}

exit_code_t download_end(download_t *download)
{
    while (download_next(download).size)
        ;
    burpmq_reply_destroy(&download->chunk);
    free(download->password);
    progress_bar_hide();
    failure_t *failure = &download->failure;
    if (failure->status == BURPMQ_NOT_FOUND && !target_explain(&download->target, failure) &&
        download->backup)
        advise_on_paths(download);
    return failure->status == BURPMQ_OK ? CODE_DONE
                                        : output_failure(download->target.options, failure);
}
