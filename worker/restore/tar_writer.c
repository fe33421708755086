#include "worker/restore/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "worker/restore/vss.h"

enum { PIECE_SIZE = 96 << 10, BLOCK_SIZE = 512, TAIL_SIZE = 2 * BLOCK_SIZE };

#define GNU_TIME_MAX 077777777777

struct tar_writer {
    const selection_t *selection;
    const staging_t *staging;
    size_t next; /* of the items */
    bool has_failure, is_closed;
    blob_t *piece; /* while it writes */

    /* GNU's format takes a name's bytes as they are. pax, in which readers would recode them, is
     * only for the times that GNU's cannot hold. Entries of the two may follow each other. */
    struct archive *gnu, *pax, *archive;

    const item_t *file; /* whose contents are being written, or NULL */
    int64_t position;
    vss_reader_t source; /* without headers, it has one extent */
    char buffer[PIECE_SIZE + TAIL_SIZE];
};

static la_ssize_t on_output(struct archive *archive, void *arg, const void *data, size_t size)
{
    tar_writer_t *writer = arg;
    if (!writer->piece)
        return -1;
    blob_add(writer->piece, (bytes_t){data, size});
    return (la_ssize_t)size;
}

static struct archive *open_archive(tar_writer_t *writer, int format)
{
    struct archive *archive = must(archive_write_new());
    if (archive_write_set_format(archive, format) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, 0) != ARCHIVE_OK ||
        archive_write_open(archive, writer, NULL, on_output, NULL) != ARCHIVE_OK)
        out_of_memory();
    return archive;
}

tar_writer_t *tar_writer_new(const selection_t *selection, const staging_t *staging)
{
    tar_writer_t *writer = NEW(tar_writer_t);
    writer->selection = selection;
    writer->staging = staging;
    writer->gnu = open_archive(writer, ARCHIVE_FORMAT_TAR_GNUTAR);
    writer->pax = open_archive(writer, ARCHIVE_FORMAT_TAR_PAX_RESTRICTED);
    return writer;
}

void tar_writer_destroy(tar_writer_t **writer)
{
    if (!*writer)
        return;
    if ((*writer)->file)
        close((*writer)->source.fd);
    archive_write_free((*writer)->gnu);
    archive_write_free((*writer)->pax);
    free(*writer);
    *writer = NULL;
}

static bool write_header(tar_writer_t *writer, const item_t *item, problem_t *problem)
{
    struct archive_entry *entry = must(archive_entry_new());
    archive_entry_copy_pathname(entry, item->name);
    archive_entry_set_mode(entry, (mode_t)item->mode);
    archive_entry_set_uid(entry, (uid_t)item->uid);
    archive_entry_set_gid(entry, (gid_t)item->gid);
    archive_entry_set_mtime(entry, (time_t)item->mtime, 0);
    archive_entry_set_rdev(entry, (dev_t)item->rdev);
    archive_entry_set_size(entry, item_has_contents(item) ? item->staged_size : 0);
    if (item->original)
        archive_entry_copy_hardlink(entry, item->original->name);
    else if (S_ISLNK(item->mode))
        archive_entry_copy_symlink(entry, item->link);
    writer->archive = item->mtime >= 0 && item->mtime <= GNU_TIME_MAX ? writer->gnu : writer->pax;
    bool is_written = archive_write_header(writer->archive, entry) >= ARCHIVE_WARN;
    archive_entry_free(entry);
    return is_written || FAIL(problem, "cannot archive %s: %s", item->path,
                              archive_error_string(writer->archive));
}

static bool open_file(tar_writer_t *writer, const item_t *item)
{
    int fd = staging_open(writer->staging, item->name);
    writer->source = (vss_reader_t){fd};
    if (item->has_vss_headers)
        writer->source.file_size = lseek(fd, 0, SEEK_END);
    else
        writer->source.extent.size = item->staged_size;
    writer->file = fd >= 0 ? item : NULL;
    writer->position = 0;
    return fd >= 0;
}

static bool read_contents(tar_writer_t *writer, char *into, int64_t size)
{
    const extent_t *extent = &writer->source.extent;
    for (int64_t end = writer->position + size, count; writer->position < end; into += count) {
        int64_t within = writer->position - extent->offset;
        count = MIN(end - writer->position, within < 0 ? -within : extent->size - within);
        if (within < 0)
            memset(into, 0, (size_t)count);
        else if (count ? pread(writer->source.fd, into, (size_t)count, extent->source + within) !=
                             count
                       : !vss_next(&writer->source))
            return false;
        writer->position += count;
    }
    return true;
}

static bool continue_file(tar_writer_t *writer)
{
    int64_t left = writer->file->staged_size - writer->position;
    int64_t room = MAX(PIECE_SIZE - (int64_t)writer->piece->size, BLOCK_SIZE);
    int64_t size = left <= room + TAIL_SIZE ? left : room;
    if (!read_contents(writer, writer->buffer, size) ||
        archive_write_data(writer->archive, writer->buffer, (size_t)size) != size)
        return false;
    if (size == left) {
        close(writer->source.fd);
        writer->file = NULL;
    }
    return true;
}

static bool step(tar_writer_t *writer, problem_t *problem)
{
    const item_t *item = writer->file ? writer->file : writer->selection->items[writer->next++];
    writer->has_failure |= item->outcome == ITEM_FAILED;
    if (!item_is_archived(item))
        return true;
    if (!writer->file && !write_header(writer, item, problem))
        return false;
    if (item_has_contents(item) &&
        !((writer->file || open_file(writer, item)) && continue_file(writer)))
        return FAIL(problem, "the worker cannot read %s back from its data_dir", item->path);
    if (!writer->file)
        archive_write_finish_entry(writer->archive);
    return true;
}

bool tar_write(tar_writer_t *writer, blob_t *piece, problem_t *problem)
{
    piece->size = 0;
    writer->piece = piece;
    bool ok = true;
    while (ok && piece->size < PIECE_SIZE && !writer->is_closed) {
        writer->is_closed = !writer->file && writer->next == writer->selection->count;
        if (!writer->is_closed)
            ok = step(writer, problem);
        else if (!writer->has_failure)
            archive_write_close(writer->gnu);
    }
    writer->piece = NULL;
    return ok;
}
