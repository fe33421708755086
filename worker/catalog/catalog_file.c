#include "worker/catalog/catalog_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define MARK "burpmq catalog 1\n"

void catalog_file_finish(frame_writer_t *out, const summary_t *summary)
{
    blob_t *content = blob_new(), *header = blob_of(bytes_of(MARK));
    pack_string(content, summary->burp_client);
    pack_number(content, summary->backups.count);
    int64_t timestamp = 0;
    for (uint32_t slot = 0; slot < summary->backups.count; slot++) {
        pack_number(content, summary->backups.keys[slot].number);
        pack_change(content, summary->backups.keys[slot].timestamp, &timestamp);
    }
    pack_string(content, summary->paths);
    pack_string(content, summary->totals);
    frame_pack(header, frame_write(out, blob_bytes(content)));
    frame_write_header(out, blob_bytes(header));
    blob_release(&content);
    blob_release(&header);
}

static bool read_summary(catalog_file_t *file)
{
    char buffer[CATALOG_HEADER_SIZE];
    unpacker_t header = {{buffer, sizeof buffer}};
    if (pread(file->frames.fd, buffer, sizeof buffer, 0) != sizeof buffer ||
        !bytes_skip(&header.rest, MARK))
        return false;
    unpacker_t in = frame_read(&file->frames, frame_unpack(&header), file->content);
    summary_t *summary = &file->summary;
    summary->burp_client = unpack_string(&in);
    int64_t timestamp = 0;
    for (uint64_t count = unpack_number(&in); count && !in.has_failed; count--) {
        uint32_t number = (uint32_t)unpack_number(&in);
        backup_set_add(&summary->backups, (backup_key_t){number, unpack_change(&in, &timestamp)});
    }
    summary->paths = unpack_string(&in);
    summary->totals = unpack_string(&in);
    return !in.has_failed;
}

catalog_file_t *catalog_file_open(const char *path, problem_t *problem)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT) {
        file_explain(problem, "read", path);
        return NULL;
    }
    catalog_file_t *file = NEW(catalog_file_t);
    *file = (catalog_file_t){.frames = {fd}, .content = blob_new()};
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && read_summary(file)) {
        file->size = status.st_size;
    } else {
        backup_set_clear(&file->summary.backups);
        file->summary = (summary_t){0};
        file->frames.is_damaged = true;
    }
    return file;
}

void catalog_file_close(catalog_file_t **file)
{
    if (!*file)
        return;
    if ((*file)->frames.fd >= 0)
        close((*file)->frames.fd);
    frame_reader_close(&(*file)->frames);
    backup_set_clear(&(*file)->summary.backups);
    blob_release(&(*file)->content);
    free(*file);
    *file = NULL;
}

void catalog_file_read(catalog_file_t *file, bytes_t root, tree_cursor_t *cursor)
{
    tree_cursor_open(cursor, &file->frames, root, file->summary.backups.count);
}
