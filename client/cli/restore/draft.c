#include "client/cli/restore/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/cli/fatal_signal.h"

static char name[PATH_MAX];

void draft_discard(void)
{
    int error = errno;
    if (*name)
        unlink(name);
    *name = '\0';
    errno = error;
}

const char *draft_name(const char *path)
{
    fatal_signal_add(draft_discard);
    const char *slash = strrchr(path, '/');
    int size = snprintf(name, sizeof name, "%.*s.burpmq-%08" PRIx32,
                        slash ? (int)(slash + 1 - path) : 0, path, randombytes_random());
    if (size < (int)sizeof name)
        return name;
    *name = '\0';
    errno = ENAMETOOLONG;
    return NULL;
}

/* NFS knows no RENAME_NOREPLACE. There, the caller's own look at the path has to do. */
bool draft_commit(const char *path, bool replaces)
{
    long flags = replaces ? 0 : RENAME_NOREPLACE; /* musl has no wrapper for this call */
    bool is_done = syscall(SYS_renameat2, AT_FDCWD, name, AT_FDCWD, path, flags) == 0 ||
                   (errno == EINVAL && rename(name, path) == 0);
    draft_discard();
    return is_done;
}
