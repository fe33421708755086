/* burpmq get: restores files and folders, to a directory or as a tar archive. */
#include <archive_entry.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/command.h"
#include "client/cli/fatal_signal.h"
#include "client/cli/restore/download.h"
#include "client/cli/restore/draft.h"
#include "client/cli/restore/unpack.h"

static bool fail_on(download_t *download, burpmq_status_t status, const char *verb,
                    const char *path)
{
    file_explain(&download->failure.problem, verb, path);
    download->failure.status = status;
    return false;
}

static void announce(const download_t *download, const char *place)
{
    printf("Restored %s %s (%s) to ", human_count(download->entries).text,
           download->entries == 1 ? "entry" : "entries", human_size(download->bytes).text);
    output_name_to(stdout, place);
    putchar('\n');
}

/* Before burp is put to work. */
static bool enter(download_t *download, const char *path)
{
    char *copy = must_copy(bytes_of(path));
    bool exists = file_make_directories(copy, 0777, &download->failure.problem);
    free(copy);
    if (!exists)
        download->failure.status = BURPMQ_BAD_QUERY;
    return exists && ((chdir(path) == 0 && access(".", W_OK) == 0) ||
                      fail_on(download, BURPMQ_BAD_QUERY, "write to", path));
}

static exit_code_t to_directory(download_t *download, const char *path, bool replaces)
{
    struct archive *reader =
        download_prepare(download) && enter(download, path) && download_start(download, false)
            ? download_open(download)
            : NULL;
    unpack_result_t result = reader ? unpack(reader, replaces) : (unpack_result_t){0};
    if (result.is_unreadable)
        download_blame(download, reader);
    if (result.is_unwritable)
        (void)FAIL_AS(&download->failure, BURPMQ_CANCELLED, "nothing more can be written to %s",
                      path);
    archive_read_free(reader);
    exit_code_t code = download_end(download);
    if (code == CODE_DONE && !result.refused)
        announce(download, path);
    else if (reader && !result.done)
        output_note("nothing was restored");
    else if (reader)
        output_note("only %s of the entries %s restored", human_count((int64_t)result.done).text,
                    result.done == 1 ? "was" : "were");
    return result.refused ? MAX(code, CODE_NO_ANSWER) : code;
}

static bool copy_archive(download_t *download, FILE *out, const char *name)
{
    for (bytes_t piece; (piece = download_next(download)).size;)
        if (fwrite(piece.data, 1, piece.size, out) != piece.size || fflush(out) != 0)
            return fail_on(download, BURPMQ_CANCELLED, "write", name);
    return download->failure.status == BURPMQ_OK;
}

/* tar takes an archive that ends between two entries for a whole one. So one that has failed ends
 * with this: the header of a file whose contents never come. */
static char spoiler[512];

static void make_spoiler(void)
{
    struct archive *archive = must(archive_write_new());
    struct archive_entry *entry = must(archive_entry_new());
    archive_entry_copy_pathname(entry, "RESTORE-FAILED");
    archive_entry_set_mode(entry, AE_IFREG | 0600);
    archive_entry_set_size(entry, 1 << 20);
    archive_write_set_format_ustar(archive);
    archive_write_set_bytes_per_block(archive, 0);
    size_t size;
    archive_write_open_memory(archive, spoiler, sizeof spoiler, &size);
    archive_write_header(archive, entry);
    archive_write_free(archive);
    archive_entry_free(entry);
}

static void spoil_archive(void)
{
    if (write(STDOUT_FILENO, spoiler, sizeof spoiler) < 0)
        return; /* the reader has gone */
}

/* A reader that takes nothing must not keep a signal from ending the command. */
static void spoil_archive_at_signal(void)
{
    if (poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, 1000) > 0)
        spoil_archive();
}

static exit_code_t to_pipe(download_t *download)
{
    if (isatty(STDOUT_FILENO)) {
        (void)FAIL_AS(&download->failure, BURPMQ_BAD_QUERY,
                      "an archive is not for a terminal. Pipe it, or name a file after --tar");
        return download_end(download);
    }
    make_spoiler();
    fatal_signal_add(spoil_archive_at_signal);
    if (!download_prepare(download) || !download_start(download, false) ||
        !copy_archive(download, stdout, "standard output"))
        spoil_archive();
    return download_end(download);
}

static FILE *create_draft(download_t *download, const char *path, bool replaces)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !(replaces && S_ISREG(status.st_mode))) {
        (void)FAIL_AS(&download->failure, BURPMQ_BAD_QUERY, "%s %s", path,
                      S_ISREG(status.st_mode)
                          ? "exists. --force replaces it"
                          : "is not a regular file. --tar - writes to standard output");
        return NULL;
    }
    const char *draft = draft_name(path);
    int fd = draft ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        fail_on(download, BURPMQ_BAD_QUERY, "create", path);
    return fd < 0 ? NULL : must(fdopen(fd, "w"));
}

static exit_code_t to_file(download_t *download, const char *path, bool replaces)
{
    FILE *out = download_prepare(download) ? create_draft(download, path, replaces) : NULL;
    bool is_whole = out && download_start(download, false) && copy_archive(download, out, path);
    bool is_closed = out && fclose(out) == 0;
    if (is_whole && !(is_closed && draft_commit(path, replaces)))
        fail_on(download, BURPMQ_CANCELLED, "write", path);
    draft_discard();
    exit_code_t code = download_end(download);
    if (code == CODE_DONE)
        announce(download, path);
    return code;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    const char *directory = options->value[OPTION_TO], *tar = options->value[OPTION_TAR];
    bool replaces = options->value[OPTION_FORCE];
    download_t download = {{options, mq}};
    if (directory && tar)
        return output_failure(options,
                              &(failure_t){BURPMQ_BAD_QUERY, {"give --to or --tar, not both"}});
    if (!tar)
        return to_directory(&download, directory ? directory : ".", replaces);
    return strcmp(tar, "-") == 0 ? to_pipe(&download) : to_file(&download, tar, replaces);
}

const command_t command_get = {
    .name = "get",
    .arguments = "CLIENT [N] PATH...",
    .least = 2,
    .most = SIZE_MAX,
    .summary = "restore files and folders to this host",
    .details = "Restores each PATH of backup N, and all that is below it. A file is put in DIR\n"
               "under its whole path, and replaces nothing without --force. The worker needs\n"
               "restore = true, and the key needs --allow restore. $BURPMQ_PASSWORD can hold an\n"
               "encrypted backup's password.\n\n"
               "Each file that is missing or damaged is named and left out, and the exit code is\n"
               "then 3.",
    .examples = "get web1 /etc/nginx --to restored\n"
                "get web1 2026-01-31 /var/www --tar www.tar",
    .options = OPTIONS_TO_RESTORE | WITH(TO) | WITH(TAR) | WITH(FORCE),
    .run = run,
};
