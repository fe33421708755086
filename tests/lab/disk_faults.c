/* Preloaded into a program, to make its disk fail and to record what it syncs.
 * $DISK_FAULTS names a directory, whose files steer it. See disk_faults.py. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* Returns the errno that is set for this call on this file, or 0. For -1, the process is killed. */
static int fault(const char *call, const char *path)
{
    char name[PATH_MAX], number[16] = "0";
    const char *slash = strrchr(path, '/');
    snprintf(name, sizeof name, "%s/%s %s", getenv("DISK_FAULTS"), call, slash ? slash + 1 : path);
    if (readlink(name, number, sizeof number - 1) < 0)
        return 0;
    if (atoi(number) < 0)
        raise(SIGKILL);
    return errno = atoi(number);
}

static void record(const char *call, const char *path)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s/calls", getenv("DISK_FAULTS"));
    int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(fd, "%s %s\n", call, path);
    close(fd);
}

FILE *fopen(const char *filename, const char *modes)
{
    return fault("fopen", filename) ? NULL : REAL(fopen)(filename, modes);
}

int rename(const char *old, const char *new)
{
    record("rename", new);
    return fault("rename", new) ? -1 : REAL(rename)(old, new);
}

int fsync(int fd)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0)
        record("fsync", path);
    return fault("fsync", path) ? -1 : REAL(fsync)(fd);
}
