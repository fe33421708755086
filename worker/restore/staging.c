#include "worker/restore/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "worker/common/directory.h"

bool staging_create(staging_t *staging, const char *data_dir, problem_t *problem)
{
    char *path = must_format("%s/restores/%08" PRIx32, data_dir, randombytes_random());
    *staging = (staging_t){.lock = -1};
    if (directory_lock(path, &staging->lock, problem) && !(staging->path = realpath(path, NULL))) {
        file_explain(problem, "find", path);
        close(staging->lock);
    }
    free(path);
    return staging->path != NULL;
}

/* burp gives the modes of the backup to whatever this user owns, and those may shut even it out. */
static FTSENT *next_entry(FTS *tree)
{
    FTSENT *entry = fts_read(tree);
    mode_t needed = !entry                     ? 0
                    : entry->fts_info == FTS_D ? S_IRWXU
                    : entry->fts_info == FTS_F ? S_IRUSR
                                               : 0;
    if (needed && (entry->fts_statp->st_mode & needed) != needed)
        chmod(entry->fts_accpath, needed);
    return entry;
}

static FTS *open_tree(char *path)
{
    return must(fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
}

void staging_remove(staging_t *staging)
{
    if (!staging->path)
        return;
    FTS *tree = open_tree(staging->path);
    for (FTSENT *entry; (entry = next_entry(tree));)
        if (entry->fts_info != FTS_D && remove(entry->fts_accpath) != 0 && errno != ENOENT &&
            entry->fts_level == FTS_ROOTLEVEL)
            log_warning("cannot remove %s: %m", staging->path);
    fts_close(tree);
    close(staging->lock);
    free(staging->path);
    *staging = (staging_t){0};
}

void staging_sweep(const char *data_dir)
{
    char *parent = must_format("%s/restores", data_dir);
    DIR *listing = opendir(parent);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        staging_t left = {must_format("%s/%s", parent, entry->d_name), -1};
        if (entry->d_name[0] != '.' && directory_lock(left.path, &left.lock, &(problem_t){0}))
            staging_remove(&left);
        free(left.path);
    }
    if (listing)
        closedir(listing);
    free(parent);
}

void staging_scan(const staging_t *staging, staged_fn *found, void *arg)
{
    size_t prefix_size = strlen(staging->path) + 1;
    FTS *tree = open_tree(staging->path);
    for (FTSENT *entry; (entry = next_entry(tree));) {
        int kind = entry->fts_info;
        if (entry->fts_level > FTS_ROOTLEVEL &&
            (kind == FTS_F || kind == FTS_SL || kind == FTS_DEFAULT))
            found(arg, bytes_of(entry->fts_path + prefix_size),
                  kind == FTS_F ? entry->fts_statp->st_size : -1);
    }
    fts_close(tree);
}

int staging_open(const staging_t *staging, const char *name)
{
    return openat(staging->lock, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}
