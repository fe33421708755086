#include "worker/restore/verification.h"

#include "base/runtime/alloc.h"
#include "conf/burp_conf.h"
#include "worker/restore/inspection.h"

#define DAMAGED "`burp -a v` finds its stored copy damaged"

enum { CIPHER_BLOCK_SIZE = 16 };

typedef struct {
    selection_t *selection;
    bool has_stray_warning; /* about no file that could be told */
    size_t sound;           /* files, by burp's count */
    size_t warnings;
} verification_t;

/* The files that the first three are about have not been restored, and so have already failed. */
static bool take_warning(selection_t *selection, bytes_t text)
{
    if (bytes_start_with(text, "restore could not find ") ||
        bytes_start_with(text, "problem when ") ||
        bytes_start_with(text, "The latest backup needs recovery"))
        return true;
    if (bytes_skip(&text, "md5sum for '"))
        return inspection_blame_printed(selection, text, DAMAGED);
    bytes_t name = bytes_find(text, "/data/t/");
    return bytes_start_with(text, "error while reading ") && name.data &&
           inspection_blame(selection, name, false, DAMAGED);
}

/* burp cuts a long message with its newline, so a line may hold several. */
static void take_line(void *arg, bytes_t line)
{
    verification_t *verification = arg;
    bytes_t row = bytes_trim(line);
    if (bytes_skip(&row, "Files:") || bytes_skip(&row, "Files (encrypted):")) {
        char *figures = must_copy(row);
        verification->sound += strtoul(figures, NULL, 10);
        free(figures);
    }
    while ((line = bytes_find(line, "WARNING: ")).data) {
        verification->warnings += !bytes_start_with(line, "The latest backup");
        verification->has_stray_warning |= !take_warning(verification->selection, line);
    }
}

static bool is_doubted(const item_t *item)
{
    return item->outcome == ITEM_DOUBTED;
}

static status_t run_on(burp_run_t *run, verification_t *verification, bool checks_all)
{
    const selection_t *selection = verification->selection;
    bool (*is_checked)(const item_t *) = checks_all ? item_has_contents : is_doubted;
    char **paths = NULL;
    size_t count = 0;
    SELECTION_FOREACH(item, selection) {
        if (is_checked(item)) {
            paths = must_grow(paths, count, sizeof *paths);
            paths[count++] = (char *)item->path;
        }
    }
    run->paths = checks_all ? selection->paths : paths;
    run->path_count = checks_all ? selection->path_count : count;
    run->selection = selection;
    run->is_listed = is_checked;
    run->take_line = take_line;
    run->line_arg = verification;
    status_t status = count ? burp_run(run, &(problem_t){0}) : STATUS_OK;
    free(paths);
    /* Silence proves nothing if burp has gone by somebody else's list. */
    size_t checked = verification->sound + verification->warnings;
    bool is_complete = run->has_list ? checked == count : checked >= count;
    return status == STATUS_OK && !is_complete ? STATUS_BUSY : status;
}

/* The checksums are of the encrypted bytes. A wrong password now and then gives valid padding. */
static bool has_password(const burp_run_t *run)
{
    char *own = burp_conf_get(run->bconfcli, "encryption_password", &(problem_t){0});
    bool has_any = *run->password || (own && *own);
    free(own);
    return has_any;
}

void verify(burp_run_t run, selection_t *selection, bool checks_all)
{
    verification_t verification = {selection};
    status_t status = run_on(&run, &verification, checks_all);
    bool may_be_encrypted = has_password(&run);
    SELECTION_FOREACH(item, selection) {
        if (!is_doubted(item) &&
            !(checks_all && item_has_contents(item) && status != STATUS_DENIED))
            continue;
        if (status != STATUS_OK)
            item_judge(item, ITEM_FAILED, "it may be damaged, and `burp -a v` could not check it");
        else if (verification.has_stray_warning)
            item_judge(item, ITEM_FAILED,
                       "`burp -a v` finds damage, and does not say in which file");
        else if (!is_doubted(item) || item->size < 0)
            item->outcome = ITEM_SOUND;
        else if (may_be_encrypted && llabs(item->staged_size - item->size) < CIPHER_BLOCK_SIZE)
            item_judge(item, ITEM_FAILED, "it has not the size that burp lists. " WRONG_PASSWORD);
        else
            item_judge(item, ITEM_CHANGED, "it changed while it was being backed up");
    }
}
