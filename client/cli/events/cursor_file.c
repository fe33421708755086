#include "client/cli/events/cursor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"

enum { FILE_MAX = 16 << 20 };

struct cursor_file {
    char *path; /* past any symbolic link, which a rename would replace */
    int lock;
};

static bool check_kind(const char *path, problem_t *problem)
{
    struct stat status;
    return lstat(path, &status) != 0 || S_ISREG(status.st_mode) ||
           FAIL(problem, "%s is not a regular file", path);
}

/* The lock is on another file, since each save makes this one anew. */
static bool lock(cursor_file_t *file, problem_t *problem)
{
    char *path = must_format("%s.lock", file->path);
    file->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool locked = file->lock >= 0 && flock(file->lock, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno == EWOULDBLOCK)
        problem_set(problem, "another `burpmq events` is using %s. Give each its own file",
                    file->path);
    else if (!locked)
        file_explain(problem, file->lock < 0 ? "write" : "lock", path);
    free(path);
    return locked;
}

static bool load(const char *path, positions_t *positions, problem_t *problem)
{
    size_t size;
    char *text = file_read(path, FILE_MAX, &size, problem);
    if (!text)
        return errno == ENOENT;
    bool valid = !size || positions_parse(positions, (bytes_t){text, size}, path, problem) ||
                 FAIL(problem, "%s. If it is a cursor file, mend it, or delete it to start afresh",
                      problem->text);
    free(text);
    return valid;
}

cursor_file_t *cursor_file_open(const char *path, positions_t *positions, problem_t *problem)
{
    cursor_file_t *file = NEW(cursor_file_t);
    *file = (cursor_file_t){realpath(path, NULL), .lock = -1};
    if (!file->path)
        file->path = must_copy(bytes_of(path));
    if (!check_kind(file->path, problem) || !lock(file, problem) ||
        !load(file->path, positions, problem) || !cursor_file_save(file, positions, problem))
        cursor_file_close(&file);
    return file;
}

void cursor_file_close(cursor_file_t **file)
{
    if (!*file)
        return;
    if ((*file)->lock >= 0)
        close((*file)->lock);
    free((*file)->path);
    free(*file);
    *file = NULL;
}

bool cursor_file_save(cursor_file_t *file, const positions_t *positions, problem_t *problem)
{
    char *text = positions_format(positions);
    bool saved = file_write_alone(file->path, bytes_of(text), problem);
    free(text);
    return saved;
}
