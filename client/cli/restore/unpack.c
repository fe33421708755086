#include "client/cli/restore/unpack.h"

#include <archive_entry.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "client/cli/output.h"
#include "client/cli/progress_bar.h"
#include "client/cli/restore/draft.h"

typedef struct {
    struct archive *reader, *disk;
    bool replaces;
    zhashx_t *refused; /* their names. A hard link to one would be a link to some other file */
    unpack_result_t result;
    problem_t problem;
} unpacker_t;

static bool is_plain(const char *path)
{
    bytes_t rest = bytes_of(path);
    do {
        bytes_t name = bytes_take_until(&rest, '/');
        if (!name.size || bytes_are(name, ".") || bytes_are(name, ".."))
            return false;
    } while (bytes_skip(&rest, "/"));
    return true;
}

static bool check_entry(unpacker_t *unpacker, struct archive_entry *entry, const char *path)
{
    const char *original = archive_entry_hardlink(entry);
    if (!is_plain(path) || (original && (!is_plain(original) || archive_entry_size(entry))))
        return FAIL(&unpacker->problem, "it is not safe to unpack");
    if (original && zhashx_lookup(unpacker->refused, original))
        return FAIL(&unpacker->problem, "it is a hard link to %s, which was not restored",
                    original);
    struct stat status;
    return unpacker->replaces || lstat(path, &status) != 0 ||
           (S_ISDIR(status.st_mode) && archive_entry_filetype(entry) == AE_IFDIR) ||
           FAIL(&unpacker->problem, "it exists. --force replaces it");
}

static bool check_disk(unpacker_t *unpacker, la_ssize_t outcome)
{
    int error = archive_errno(unpacker->disk);
    unpacker->result.is_unwritable =
        outcome == ARCHIVE_FATAL || (outcome < ARCHIVE_OK && (error == ENOSPC || error == EDQUOT));
    return outcome >= ARCHIVE_OK ||
           FAIL(&unpacker->problem, "%s%s%s", archive_error_string(unpacker->disk),
                error > 0 ? ": " : "", error > 0 ? strerror(error) : "");
}

static bool copy_contents(unpacker_t *unpacker)
{
    const void *block;
    size_t size;
    la_int64_t offset;
    int outcome;
    while ((outcome = archive_read_data_block(unpacker->reader, &block, &size, &offset)) ==
           ARCHIVE_OK)
        if (!check_disk(unpacker, archive_write_data_block(unpacker->disk, block, size, offset)))
            return false;
    unpacker->result.is_unreadable = outcome != ARCHIVE_EOF;
    return outcome == ARCHIVE_EOF || FAIL(&unpacker->problem, "it did not arrive whole");
}

static bool create(unpacker_t *unpacker, struct archive_entry *entry)
{
    if (!check_disk(unpacker, archive_write_header(unpacker->disk, entry)))
        return false;
    bool is_whole = copy_contents(unpacker);
    int outcome = archive_write_finish_entry(unpacker->disk);
    return is_whole && check_disk(unpacker, outcome);
}

static bool create_whole(unpacker_t *unpacker, struct archive_entry *entry, const char *path)
{
    const char *draft = draft_name(path);
    if (!draft)
        return FAIL(&unpacker->problem, "%m");
    archive_entry_copy_pathname(entry, draft);
    if (create(unpacker, entry))
        return draft_commit(path, unpacker->replaces) || FAIL(&unpacker->problem, "%m");
    draft_discard();
    return false;
}

static void unpack_entry(unpacker_t *unpacker, struct archive_entry *entry)
{
    bool is_directory = archive_entry_filetype(entry) == AE_IFDIR;
    bytes_t name = bytes_of(archive_entry_pathname(entry));
    name.size -= is_directory && name.size && name.data[name.size - 1] == '/';
    char *path = must_copy(name);
    if (check_entry(unpacker, entry, path) &&
        (is_directory ? create(unpacker, entry) : create_whole(unpacker, entry, path))) {
        unpacker->result.done++;
    } else {
        unpacker->result.refused++;
        zhashx_insert(unpacker->refused, path, unpacker);
        progress_bar_hide();
        output_note("failed: %s: %s", path, unpacker->problem.text);
    }
    free(path);
}

unpack_result_t unpack(struct archive *reader, bool replaces)
{
    unpacker_t unpacker = {reader, must(archive_write_disk_new()), replaces, must(zhashx_new())};
    archive_write_disk_set_options(
        unpacker.disk, ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                           ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS | ARCHIVE_EXTRACT_PERM |
                           ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SPARSE |
                           (geteuid() ? 0 : ARCHIVE_EXTRACT_OWNER) |
                           (replaces ? 0 : ARCHIVE_EXTRACT_NO_OVERWRITE));
    unpack_result_t *result = &unpacker.result;
    while (!result->is_unreadable && !result->is_unwritable) {
        struct archive_entry *entry;
        int outcome = archive_read_next_header(reader, &entry);
        if (outcome == ARCHIVE_EOF)
            break;
        result->is_unreadable = outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN;
        if (!result->is_unreadable)
            unpack_entry(&unpacker, entry);
    }
    archive_write_free(unpacker.disk); /* which gives the directories their modes and times */
    zhashx_destroy(&unpacker.refused);
    return *result;
}
