#include "worker/restore/inspection.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "worker/catalog/path.h"
#include "worker/restore/vss.h"

#define BAD_TRANSFER "Could not transfer file in: "
#define UNPACKABLE "burp could not unpack it. It is damaged, or needs another password"

/* burp cuts that message here, with its path. */
enum { MESSAGE_MOST = 255 };

/* The start of a name, from a path in the staging directory in which burp may double any slash. */
static char *name_in(const staging_t *staging, bytes_t path)
{
    char *name = must_copy(path), *end = name;
    for (const char *at = name; *at; at++)
        if (*at != '/' || at[1] != '/')
            *end++ = *at;
    *end = '\0';
    size_t skipped = MIN(strlen(staging->path) + 1, (size_t)(end - name));
    return memmove(name, name + skipped, strlen(name + skipped) + 1);
}

/* The line may end inside the name, so every file that it could be about is blamed. */
static bool blame(inspection_t *inspection, bytes_t path)
{
    const selection_t *selection = inspection->selection;
    bool is_cut = strlen(BAD_TRANSFER) + path.size >= MESSAGE_MOST, is_known = false;
    char *start = name_in(inspection->staging, path);
    for (size_t i = selection_place(selection, bytes_of(start)); i < selection->count; i++) {
        item_t *item = selection->items[i];
        bytes_t rest = bytes_of(item->name);
        if (!bytes_skip(&rest, start))
            break;
        if (is_cut || !rest.size || rest.data[0] == '\n') {
            is_known = true;
            if (item_has_contents(item))
                item_judge(item, ITEM_FAILED, UNPACKABLE);
        }
    }
    free(start);
    return is_known;
}

void inspection_take_line(inspection_t *inspection, bytes_t line)
{
    bytes_t path = bytes_find(line, BAD_TRANSFER);
    bytes_t borrowed = bytes_find(line, "restore found ");
    if (path.data && !blame(inspection, path))
        problem_set(&inspection->distrust, "burp could not unpack %.*s", BYTES_ARGS(path));
    if (borrowed.data)
        problem_set(&inspection->distrust,
                    "the backup lacks a file, and burp took a later one's instead: %.*s",
                    BYTES_ARGS(borrowed));
    inspection->doubts_password |= bytes_find(line, "Decryption").data != NULL;
}

/* With its headers, a file is never the size that burp lists. */
static void look_behind_headers(const staging_t *staging, item_t *item)
{
    vss_reader_t reader = {staging_open(staging, item->name), item->staged_size};
    while (vss_next(&reader))
        ;
    item->has_vss_headers = reader.next > 0;
    if (item->has_vss_headers)
        item->staged_size = reader.extent.offset + reader.extent.size;
    if (reader.fd < 0 || (item->has_vss_headers && reader.is_malformed))
        item_judge(item, ITEM_FAILED, "its VSS headers are damaged, or it is cut short");
    else if (vss_is_efs(reader.fd) || (reader.is_reparsed && item->staged_size != item->size))
        item_judge(item, ITEM_FAILED,
                   "only burp on Windows can restore it, as with EFS or deduplication");
    close(reader.fd);
}

static void on_staged(void *arg, bytes_t name, int64_t size)
{
    inspection_t *inspection = arg;
    item_t *item = selection_find(inspection->selection, name);
    if (!item) {
        problem_set(&inspection->distrust,
                    "burp restored /%.400s, which was not asked for. Somebody may have restored "
                    "from this client at the same time",
                    name.data);
        return;
    }
    item->staged_size = size;
    inspection->doubts_password |= item->outcome == ITEM_FAILED && size == 0;
    if (item_has_contents(item) && size > 0 && size != item->size &&
        path_has_drive(bytes_of(item->path)))
        look_behind_headers(inspection->staging, item);
}

void inspection_check_files(inspection_t *inspection)
{
    staging_scan(inspection->staging, on_staged, inspection);
    SELECTION_FOREACH(item, inspection->selection) {
        if (item_has_contents(item) && item->staged_size < 0)
            item_judge(item, ITEM_FAILED,
                       "burp did not restore it. Its stored copy may be missing");
        else if (item_has_contents(item) && item->staged_size != item->size)
            item->outcome = ITEM_DOUBTED;
    }
}
