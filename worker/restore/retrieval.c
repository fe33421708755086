#include "worker/restore/retrieval.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/runtime/human.h"
#include "conf/restore_command.h"
#include "worker/common/directory.h"
#include "worker/common/printout.h"
#include "worker/restore/inspection.h"

enum { BLOCK_SIZE = 4096, CIPHER_BLOCK_SIZE = 16, LIST_PATH_MAX = 0xffff };

#define WRONG_PASSWORD "If the backup is encrypted, its password is missing or wrong"

typedef struct {
    retrieval_t *retrieval;
    inspection_t inspection;
    bool has_warning; /* from `burp -a v` */
} job_t;

static bool is_one_file(const selection_t *selection, problem_t *problem)
{
    const char *path = selection->paths[0];
    const item_t *item = selection_find(selection, bytes_of(path + (*path == '/')));
    if (item && S_ISLNK(item->mode))
        return FAIL(problem, "%s is a symlink to %s", path, item->link);
    return (selection->path_count == 1 && item && S_ISREG(item->mode)) ||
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
    if (retrieval->wants_one_file && !is_one_file(retrieval->selection, problem))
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
    return ((job_t *)arg)->retrieval->is_cancelled ? STATUS_CANCELLED : STATUS_OK;
}

/* Files can be larger than they are listed, and something else may be filling the disk. */
static status_t check_progress(void *arg, int64_t written, problem_t *problem)
{
    retrieval_t *retrieval = ((job_t *)arg)->retrieval;
    retrieval->written = written;
    if (directory_room(retrieval->staging.lock))
        return check_cancelled(arg, written, problem);
    problem_set(problem, "the disk of the worker's data_dir is nearly full");
    return STATUS_TOO_LARGE;
}

static void on_restore_line(void *job, bytes_t line)
{
    inspection_take_line(&((job_t *)job)->inspection, line);
}

static void on_verify_line(void *job, bytes_t line)
{
    ((job_t *)job)->has_warning |=
        bytes_find(line, "WARNING:").data && !bytes_find(line, "needs recovery").data;
}

/* burp's server has one file for all the lists of a client, so two restores can get each other's.
 * A regex has no such fault, and is used wherever the paths fit into one. */
static status_t run_for(burp_run_t run, const selection_t *selection, char *const *paths,
                        size_t count, item_outcome_t listed, problem_t *problem)
{
    char *regex = restore_regex_for_all(paths, count);
    printout_t list;
    printout_open(&list);
    if (!regex) {
        regex = restore_regex_below(selection->top);
        SELECTION_FOREACH(item, selection)
            if (item_has_contents(item) && item->outcome == listed)
                fprintf(list.out, "f%04zX%.*s\n", MIN(strlen(item->path), (size_t)LIST_PATH_MAX),
                        LIST_PATH_MAX, item->path);
    }
    char *text = printout_take(&list);
    run.regex = regex;
    run.list = (bytes_t){text, list.size};
    status_t status = burp_run(&run, problem);
    free(text);
    free(regex);
    return status;
}

static size_t count_contents(const selection_t *selection)
{
    size_t count = 0;
    SELECTION_FOREACH(item, selection)
        count += item_has_contents(item);
    return count;
}

static status_t restore(job_t *job, problem_t *problem)
{
    retrieval_t *retrieval = job->retrieval;
    const selection_t *selection = retrieval->selection;
    burp_run_t run = retrieval->burp;
    run.directory = retrieval->staging.path;
    run.take_line = on_restore_line;
    run.check = check_progress;
    run.arg = job;
    status_t status =
        run_for(run, selection, selection->paths, selection->path_count, ITEM_SOUND, problem);
    if (status != STATUS_OK && status != STATUS_BURP_ERROR)
        return status;
    inspection_check_files(&job->inspection);
    if (job->inspection.doubts_password && (status != STATUS_OK || !count_contents(selection))) {
        problem_set(problem, "burp could not unpack the files. " WRONG_PASSWORD);
        return STATUS_BURP_ERROR;
    }
    if (status == STATUS_OK && *job->inspection.distrust.text) {
        *problem = job->inspection.distrust;
        return STATUS_BURP_ERROR;
    }
    return status;
}

/* burp lists the size that a file had before it was read. If the stored copy has the checksum that
 * burp took while reading, the file changed meanwhile, as a log does. Otherwise it is damaged. */
static void resolve_doubts(job_t *job)
{
    const selection_t *selection = job->retrieval->selection;
    char **paths = NULL;
    size_t count = 0;
    SELECTION_FOREACH(item, selection) {
        if (item->outcome == ITEM_DOUBTED) {
            paths = must_grow(paths, count, sizeof *paths);
            paths[count++] = (char *)item->path;
        }
    }
    if (!count)
        return;
    burp_run_t run = job->retrieval->burp;
    run.take_line = on_verify_line;
    run.check = check_cancelled;
    run.arg = job;
    status_t status = run_for(run, selection, paths, count, ITEM_DOUBTED, &(problem_t){0});
    free(paths);
    SELECTION_FOREACH(item, selection) {
        if (item->outcome != ITEM_DOUBTED)
            continue;
        if (status != STATUS_OK)
            item_judge(item, ITEM_FAILED,
                       "it has not the size that burp lists, and `burp -a v` could not check it");
        else if (job->has_warning)
            item_judge(item, ITEM_FAILED,
                       "it has not the size that burp lists, and `burp -a v` finds damage");
        else if (*run.password && llabs(item->staged_size - item->size) < CIPHER_BLOCK_SIZE)
            item_judge(item, ITEM_FAILED, "it has not the size that burp lists. " WRONG_PASSWORD);
        else
            item_judge(item, ITEM_CHANGED, "it changed while it was being backed up");
    }
}

status_t retrieval_run(retrieval_t *retrieval, problem_t *problem)
{
    job_t job = {retrieval, {retrieval->selection, &retrieval->staging}};
    status_t status = prepare(retrieval, problem);
    if (status == STATUS_OK && count_contents(retrieval->selection))
        status = restore(&job, problem);
    if (status != STATUS_OK)
        return status;
    resolve_doubts(&job);
    SELECTION_FOREACH(item, retrieval->selection)
        if (item->original && !item_is_archived(item->original))
            item_judge(item, item->original->outcome, item->original->reason);
    return STATUS_OK;
}
