#include "worker/restore/retrieval.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/runtime/human.h"
#include "worker/common/directory.h"
#include "worker/restore/inspection.h"
#include "worker/restore/verification.h"

enum { BLOCK_SIZE = 4096, SIZE_SLACK = 16 << 20 };

static bool item_is_not_special(const item_t *item)
{
    return S_ISREG(item->mode) || item->outcome == ITEM_FAILED;
}

static bool is_one_file(const selection_t *selection, bool (*is_file)(const item_t *),
                        problem_t *problem)
{
    const char *path = selection->paths[0];
    const item_t *item = selection_find(selection, bytes_of(path + (*path == '/')));
    if (item && S_ISLNK(item->mode))
        return FAIL(problem, "%s is a symlink to %s", path, item->link);
    return (selection->path_count == 1 && item && is_file(item)) ||
           FAIL(problem, "%s is not a regular file", *path ? path : "/");
}

/* For a hard link whose first name has not been chosen, burp makes a copy. */
static int64_t space_needed(const selection_t *selection, int64_t *contents)
{
    int64_t space = 0;
    SELECTION_FOREACH(item, selection) {
        bool is_written = S_ISREG(item->mode) && (!item->original || *item->original->link);
        space = MIN(space + BLOCK_SIZE + (is_written ? item->size : 0), ITEM_SIZE_MAX);
        *contents = MIN(*contents + (item_has_contents(item) ? item->size : 0), ITEM_SIZE_MAX);
    }
    return space;
}

static status_t prepare(retrieval_t *retrieval, problem_t *problem)
{
    const char *absent = selection_complete(retrieval->selection);
    if (absent) {
        problem_set(problem, "backup %" PRIu32 " of %s has no %s", retrieval->burp.backup,
                    retrieval->burp.burp_client, absent);
        return STATUS_NOT_FOUND;
    }
    if (retrieval->wants_one_file &&
        !is_one_file(retrieval->selection, item_may_have_contents, problem))
        return STATUS_BAD_QUERY;
    int64_t contents = 0, space = space_needed(retrieval->selection, &contents);
    if (contents > retrieval->max_size) {
        problem_set(problem, "the files have %s, and the worker's max_restore_size is %s",
                    human_size(contents).text, human_size(retrieval->max_size).text);
        return STATUS_TOO_LARGE;
    }
    if (!staging_create(&retrieval->staging, retrieval->data_dir, problem))
        return STATUS_UNAVAILABLE;
    int64_t room = MAX(directory_room(retrieval->staging.lock) - retrieval->reserved, 0);
    if (space > room) {
        problem_set(problem, "the files need %s, and the worker's data_dir can spare %s",
                    human_size(space).text, human_size(room).text);
        return STATUS_TOO_LARGE;
    }
    retrieval->total = contents;
    return STATUS_OK;
}

static status_t check_cancelled(void *arg, int64_t written, problem_t *problem)
{
    problem_set(problem, "the restore was cancelled");
    return ((retrieval_t *)arg)->is_cancelled ? STATUS_CANCELLED : STATUS_OK;
}

/* Files can be larger than they are listed, and something else may be filling the disk. */
static status_t check_progress(void *arg, int64_t written, problem_t *problem)
{
    retrieval_t *retrieval = arg;
    retrieval->written = written;
    if (written > retrieval->max_size + retrieval->max_size / 8 + SIZE_SLACK)
        problem_set(problem, "the files turn out to be over the worker's max_restore_size");
    else if (!directory_room(retrieval->staging.lock))
        problem_set(problem, "the disk of the worker's data_dir is nearly full");
    else
        return check_cancelled(arg, written, problem);
    return STATUS_TOO_LARGE;
}

static void take_line(void *inspection, bytes_t line)
{
    inspection_take_line(inspection, line);
}

static bool has_any(const selection_t *selection, bool (*is_such)(const item_t *))
{
    SELECTION_FOREACH(item, selection)
        if (is_such(item))
            return true;
    return false;
}

static status_t restore(retrieval_t *retrieval, problem_t *problem)
{
    selection_t *selection = retrieval->selection;
    inspection_t inspection = {selection, &retrieval->staging};
    burp_run_t run = retrieval->burp;
    run.directory = retrieval->staging.path;
    run.paths = selection->paths;
    run.path_count = selection->path_count;
    run.selection = selection;
    run.is_listed = item_may_have_contents;
    run.take_line = take_line;
    run.line_arg = &inspection;
    run.check = check_progress;
    status_t status = burp_run(&run, problem);
    if (status != STATUS_OK && status != STATUS_BURP_ERROR)
        return status;
    inspection_check_files(&inspection);
    if (inspection.doubts_password &&
        (status != STATUS_OK || !has_any(selection, item_has_contents))) {
        problem_set(problem, "burp could not unpack the files. " WRONG_PASSWORD);
        return STATUS_BURP_ERROR;
    }
    if (status == STATUS_OK && *inspection.distrust.text) {
        *problem = inspection.distrust;
        return STATUS_BURP_ERROR;
    }
    return status;
}

status_t retrieval_run(retrieval_t *retrieval, problem_t *problem)
{
    selection_t *selection = retrieval->selection;
    retrieval->burp.check = check_cancelled;
    retrieval->burp.check_arg = retrieval;
    status_t status = prepare(retrieval, problem);
    if (status == STATUS_OK && has_any(selection, item_may_have_contents))
        status = restore(retrieval, problem);
    if (status != STATUS_OK)
        return status;
    if (retrieval->wants_one_file && !is_one_file(selection, item_is_not_special, problem))
        return STATUS_BAD_QUERY;
    verify(retrieval->burp, selection, retrieval->is_rebuilt);
    SELECTION_FOREACH(item, selection)
        if (item->original && !item_is_archived(item->original))
            item_judge(item, item->original->outcome, item->original->reason);
    return STATUS_OK;
}
