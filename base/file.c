#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void file_explain(problem_t *problem, const char *verb, const char *path)
{
    int error = errno;
    char as_user[128] = "";
    if (error == EACCES || error == EPERM) {
        char storage[2048];
        struct passwd entry, *user = NULL;
        getpwuid_r(geteuid(), &entry, storage, sizeof storage, &user);
        if (user)
            snprintf(as_user, sizeof as_user, " as user %s", user->pw_name);
        else
            snprintf(as_user, sizeof as_user, " as user %u", geteuid());
    }
    errno = error;
    problem_set(problem, "cannot %s %s%s: %m", verb, path, as_user);
}

char *file_read(const char *path, size_t max_size, size_t *size, problem_t *problem)
{
    FILE *file = fopen(path, "re");
    char *contents = file ? malloc(max_size + 1) : NULL;
    *size = contents ? fread(contents, 1, max_size + 1, file) : 0;
    bool failed = !contents || ferror(file);
    int error = failed ? errno : EFBIG;
    if (failed)
        file_explain(problem, "read", path);
    else if (*size > max_size)
        problem_set(problem, "%s is larger than %zu KB", path, max_size / 1024);
    if (file)
        fclose(file);
    if (failed || *size > max_size) {
        free(contents);
        errno = error;
        return NULL;
    }
    contents[*size] = '\0';
    return contents;
}

bool file_overwrite(int fd, bytes_t contents)
{
    for (size_t done = 0; done < contents.size;) {
        ssize_t size = pwrite(fd, contents.data + done, contents.size - done, (off_t)done);
        if (size <= 0)
            return false;
        done += (size_t)size;
    }
    return ftruncate(fd, (off_t)contents.size) == 0;
}

bool file_sync_name(const char *path, int fd, problem_t *problem)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A directory that this user may not read can be synced only with its whole file system.
     * EINVAL comes from a file system that has no way to sync a directory. */
    bool done = directory < 0 ? syncfs(fd) == 0 : fsync(directory) == 0 || errno == EINVAL;
    if (!done)
        file_explain(problem, "sync the directory of", path);
    if (directory >= 0)
        close(directory);
    return done;
}

/* `draft` has just been made, and is open as `fd`. That is -1 if it could not be. */
static bool replace_with(const char *path, const char *draft, int fd, bytes_t contents,
                         const owner_t *owner, problem_t *problem)
{
    bool renamed = fd >= 0 && file_overwrite(fd, contents) &&
                   (!owner || fchown(fd, owner->user, owner->group) == 0) && fsync(fd) == 0 &&
                   rename(draft, path) == 0;
    if (!renamed)
        file_explain(problem, "write", path);
    bool done = renamed && file_sync_name(path, fd, problem);
    if (fd >= 0) {
        close(fd);
        if (!renamed)
            unlink(draft);
    }
    return done;
}

bool file_write_secret(const char *path, bytes_t contents, const owner_t *owner, problem_t *problem)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    return replace_with(path, draft, mkostemp(draft, O_CLOEXEC), contents, owner, problem);
}

bool file_write_alone(const char *path, bytes_t contents, problem_t *problem)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.draft", path);
    unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return replace_with(path, draft, fd, contents, NULL, problem);
}

int file_in_memory(bytes_t contents)
{
    int fd = memfd_create("burpmq", MFD_CLOEXEC);
    if (fd >= 0 && !file_overwrite(fd, contents)) {
        close(fd);
        return -1;
    }
    return fd;
}

bool file_make_directories(char *path, mode_t mode, problem_t *problem)
{
    for (char *end = path + 1;; end++) {
        char here = *end;
        if (here && here != '/')
            continue;
        *end = '\0';
        bool exists = access(path, F_OK) == 0 || mkdir(path, mode) == 0 || errno == EEXIST;
        if (!exists)
            file_explain(problem, "create", path);
        *end = here;
        if (!exists || !here)
            return exists;
    }
}
