#include "worker/common/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"

#define RESERVE_MAX ((int64_t)10 << 30)

bool directory_lock(char *path, int *lock, problem_t *problem)
{
    struct stat held, named;
    if (fstat(*lock, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
        held.st_ino == named.st_ino)
        return true;
    if (!file_make_directories(path, 0700, problem))
        return false;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        if (*lock >= 0)
            close(*lock);
        *lock = fd;
        return true;
    }
    if (errno == EWOULDBLOCK)
        problem_set(problem, "another worker is using %s. Give each its own", path);
    else
        file_explain(problem, "lock", path);
    if (fd >= 0)
        close(fd);
    return false;
}

int64_t directory_room(int lock)
{
    struct statvfs disk;
    if (fstatvfs(lock, &disk) != 0)
        return 0;
    int64_t block = (int64_t)disk.f_frsize;
    int64_t reserve = MIN((int64_t)disk.f_blocks * block / 20, RESERVE_MAX);
    return MAX((int64_t)disk.f_bavail * block - reserve, 0);
}
