/* burpmq cat: prints one file of a backup. */
#include <archive_entry.h>
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/restore/download.h"

static void print_file(download_t *download, struct archive *reader)
{
    struct archive_entry *entry;
    int outcome = archive_read_next_header(reader, &entry);
    la_ssize_t size = outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN ? 1 : -1;
    char buffer[64 << 10];
    while (size > 0 && (size = archive_read_data(reader, buffer, sizeof buffer)) > 0) {
        if (fwrite(buffer, 1, (size_t)size, stdout) != (size_t)size) {
            (void)FAIL_AS(&download->failure, BURPMQ_CANCELLED, "cannot write the file: %m");
            return;
        }
    }
    if (size < 0)
        download_blame(download, reader);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    download_t download = {{options, mq}, .is_quiet = isatty(STDOUT_FILENO)};
    struct archive *reader = download_prepare(&download) && download_start(&download, true)
                                 ? download_open(&download)
                                 : NULL;
    if (reader)
        print_file(&download, reader);
    archive_read_free(reader);
    return download_end(&download);
}

const command_t command_cat = {
    .name = "cat",
    .arguments = "CLIENT [N] PATH",
    .least = 2,
    .most = 3,
    .summary = "print one file of a backup",
    .details = "Writes the file's bytes to standard output, as they are. The worker needs\n"
               "restore = true, and the key needs --allow restore. If the file is damaged,\n"
               "nothing of it is printed.",
    .examples = "cat web1 /etc/hosts\n"
                "cat web1 41 /etc/hosts | diff - /etc/hosts",
    .options = OPTIONS_TO_RESTORE,
    .run = run,
};
