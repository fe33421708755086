#include "worker/restore/inspection.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "worker/catalog/path.h"
#include "worker/restore/vss.h"

#define BAD_TRANSFER "Could not transfer file in: "
#define UNPACKABLE "burp could not unpack it. It is damaged, or needs another password"
#define MISSING "burp did not restore it. Its stored copy may be missing"

/* burp cuts a message here, with its path. */
enum { MESSAGE_MOST = 255, PRINTED_MOST = 240 };

static bool is_printable(const char *path)
{
    while (*path >= ' ' && *path <= '~')
        path++;
    return !*path;
}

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

bool inspection_blame(selection_t *selection, bytes_t start, bool is_cut, const char *reason)
{
    bool is_known = false;
    for (size_t i = selection_place(selection, start); i < selection->count; i++) {
        item_t *item = selection->items[i];
        if (!bytes_equal((bytes_t){item->name, strnlen(item->name, start.size)}, start))
            break;
        if (is_cut || !item->name[start.size] || item->name[start.size] == '\n') {
            is_known = true;
            if (item_may_have_contents(item))
                item_judge(item, ITEM_FAILED, reason);
        }
    }
    return is_known;
}

bool inspection_blame_printed(selection_t *selection, bytes_t text, const char *reason)
{
    if (text.size < strlen("f:0000:") || !strchr("fy", text.data[0]))
        return false;
    size_t size =
        strtoul((char[5]){text.data[2], text.data[3], text.data[4], text.data[5]}, NULL, 16);
    text = bytes_after(text, strlen("f:0000:"));
    if (!bytes_start_with(text, "(binary data)")) {
        bytes_t start = {text.data, MIN(MIN(size, text.size), (size_t)PRINTED_MOST)};
        bool is_cut = start.size < size;
        bytes_skip(&start, "/");
        return inspection_blame(selection, start, is_cut, reason);
    }
    bool is_known = false;
    SELECTION_FOREACH(item, selection) {
        bool is_such = strlen(item->path) == size && !is_printable(item->path);
        is_known |= is_such;
        if (is_such && item_may_have_contents(item))
            item_judge(item, ITEM_FAILED, reason);
    }
    return is_known;
}

static void blame_transfer(inspection_t *inspection, bytes_t path)
{
    char *start = name_in(inspection->staging, path);
    bool is_cut = strlen(BAD_TRANSFER) + path.size >= MESSAGE_MOST;
    if (!inspection_blame(inspection->selection, bytes_of(start), is_cut, UNPACKABLE))
        problem_set(&inspection->distrust, "burp could not unpack %.*s", BYTES_ARGS(path));
    free(start);
}

/* burp cuts a long message with its newline, so a line may hold several. */
void inspection_take_line(inspection_t *inspection, bytes_t line)
{
    inspection->doubts_password |= bytes_find(line, "] Decryption").data != NULL;
    while ((line = bytes_find(line, "WARNING: ")).data) {
        bytes_t text = line;
        if (bytes_skip(&text, BAD_TRANSFER))
            blame_transfer(inspection, text);
        else if (bytes_skip(&text, "restore could not find "))
            inspection_blame_printed(inspection->selection, text, MISSING);
        else if (bytes_skip(&text, "restore found "))
            problem_set(&inspection->distrust,
                        "the backup lacks a file, and burp took a later one's instead: %.*s",
                        BYTES_ARGS(text));
    }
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
    if (size >= 0 && !S_ISREG(item->mode) && item_may_have_contents(item)) {
        item->mode = (item->mode & ~S_IFMT) | S_IFREG;
        item->size = -1;
    }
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
            item_judge(item, ITEM_FAILED, MISSING);
        else if (item_has_contents(item) && item->staged_size != item->size)
            item->outcome = ITEM_DOUBTED;
    }
}
