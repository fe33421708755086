#include "worker/catalog/draft.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/log.h"
#include "worker/common/directory.h"

/* The bytes that each entry of a client's first backup takes at the very least. */
enum { LEAST_ENTRY_SIZE = 2, LEAST_GROWTH = 256 };

void draft_clear(draft_t *draft)
{
    spool_destroy(&draft->spool);
    backup_set_clear(&draft->backups);
    free(draft->burp_client);
}

static room_t find_room(const draft_t *draft)
{
    room_t room = {directory_room(draft->dir->lock)};
    if (room.bytes < draft->max_size)
        problem_set(&room.excess, "the disk that holds %s is nearly full", draft->dir->path);
    else
        room = (room_t){draft->max_size, {"the catalog has reached max_catalog"}};
    return room;
}

static void check(draft_t *draft, bool is_written)
{
    if (!is_written)
        draft->outcome = DRAFT_UNWRITABLE;
}

void draft_check_room(draft_t *draft, int64_t entries)
{
    draft_begin(draft);
    room_t room = find_room(draft);
    int64_t least = draft->backups.count ? draft->size : entries * LEAST_ENTRY_SIZE;
    if (draft->outcome == DRAFT_OK)
        check(draft,
              least + LEAST_GROWTH <= room.bytes || FAIL(&draft->problem, "%s", room.excess.text));
}

void draft_begin(draft_t *draft)
{
    spool_destroy(&draft->spool);
    if (draft->outcome != DRAFT_OK)
        return;
    int fd = catalog_dir_create(draft->dir, &draft->problem);
    check(draft, fd >= 0);
    if (fd < 0)
        return;
    unlink(draft->dir->draft);
    room_t room = find_room(draft);
    draft->spool = spool_new(fd, &room);
}

void draft_add(draft_t *draft, bytes_t batch)
{
    if (draft->outcome != DRAFT_OK)
        return;
    spool_outcome_t outcome = spool_write(draft->spool, batch, &draft->problem);
    if (outcome != SPOOL_OK)
        draft->outcome = outcome == SPOOL_UNSORTED ? DRAFT_BAD_BACKUP : DRAFT_UNWRITABLE;
}

/* Writes dir->draft, and returns its size. */
static int64_t write_file(draft_t *draft, const merge_t *merge)
{
    int fd = catalog_dir_create(draft->dir, &draft->problem);
    check(draft, fd >= 0 && (!draft->spool || spool_rewind(draft->spool, &draft->problem)));
    frame_writer_t out = {0};
    if (draft->outcome == DRAFT_OK) {
        room_t room = find_room(draft);
        frame_writer_open(&out, fd, CATALOG_HEADER_SIZE, &room);
        merge_write(merge, &out);
        frame_writer_close(&out);
        check(draft, !out.has_failed || FAIL(&draft->problem, "%s", out.problem.text));
    }
    if (draft->spool && spool_is_damaged(draft->spool))
        check(draft, FAIL(&draft->problem, "%s did not give back what was written to it",
                          draft->dir->path));
    if (fd >= 0)
        close(fd);
    return out.size;
}

/* False if `old` turns out to be damaged. It may be NULL. */
static bool replace(draft_t *draft, const char *path, catalog_file_t *old)
{
    backup_set_t backups = {0};
    for (uint32_t i = 0; old && i < draft->backups.count; i++)
        if (backup_set_has(&old->summary.backups, draft->backups.keys[i]))
            backup_set_add(&backups, draft->backups.keys[i]);
    if (draft->spool)
        backup_set_add(&backups, draft->added);
    merge_t merge = {
        bytes_of(draft->burp_client), &backups, old, draft->spool, draft->added, &draft->cancelled};
    int64_t size = backups.count ? write_file(draft, &merge) : 0;
    bool is_sound = !old || !old->frames.is_damaged;
    if (is_sound && draft->outcome == DRAFT_OK && !draft->cancelled) {
        check(draft, backups.count ? rename(draft->dir->draft, path) == 0
                                   : unlink(path) == 0 || errno == ENOENT);
        if (draft->outcome != DRAFT_OK)
            file_explain(&draft->problem, "replace", path);
        backup_set_clear(&draft->backups);
        draft->backups = backup_set_copy(&backups);
        draft->size = size;
    }
    unlink(draft->dir->draft);
    backup_set_clear(&backups);
    return is_sound;
}

void draft_commit(draft_t *draft)
{
    if (draft->outcome != DRAFT_OK)
        return;
    char *path = catalog_dir_path(draft->dir, bytes_of(draft->burp_client));
    catalog_file_t *old = NULL;
    if (draft->backups.count)
        check(draft, (old = catalog_file_open(path, &draft->problem)));
    if (draft->outcome == DRAFT_OK && !replace(draft, path, old) && draft->outcome == DRAFT_OK) {
        log_warning("the catalog of %s is damaged, and is made anew", draft->burp_client);
        replace(draft, path, NULL);
    }
    catalog_file_close(&old);
    free(path);
}
