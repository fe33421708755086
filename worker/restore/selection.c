#include "worker/restore/selection.h"

#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "worker/catalog/path.h"

enum { ALLOCATION_COST = 32 };

typedef struct {
    bytes_t path;
    bool is_found;
} wanted_t;

selection_t *selection_new(void)
{
    selection_t *selection = NEW(selection_t);
    selection->wanted = table_by_bytes();
    return selection;
}

void selection_destroy(selection_t **selection_p)
{
    selection_t *selection = *selection_p;
    if (!selection)
        return;
    selection_drop_items(selection);
    for (wanted_t *each = zhashx_first(selection->wanted); each;
         each = zhashx_next(selection->wanted))
        free(each);
    zhashx_destroy(&selection->wanted);
    for (size_t i = 0; i < selection->path_count; i++)
        free(selection->paths[i]);
    free(selection->paths);
    free(selection);
    *selection_p = NULL;
}

static bytes_t parent_of(bytes_t path)
{
    const char *slash = memrchr(path.data, '/', path.size);
    return (bytes_t){path.data, slash ? (size_t)(slash - path.data) : 0};
}

void selection_choose(selection_t *selection, bytes_t typed)
{
    char *text = path_from_user(typed);
    bool is_whole = *text == '/' || path_has_drive(bytes_of(text));
    char *copy = must_format("%s%.*s", is_whole ? "" : "/", BYTES_ARGS(path_trim(bytes_of(text))));
    free(text);
    bytes_t path = bytes_of(copy);
    if (zhashx_lookup(selection->wanted, &path)) {
        free(copy);
        return;
    }
    wanted_t *wanted = NEW(wanted_t);
    wanted->path = path;
    zhashx_insert(selection->wanted, &wanted->path, wanted);
    if (!selection->path_count)
        selection->top = path;
    while (!path_is_within(path, selection->top))
        selection->top = parent_of(selection->top);
    selection->paths = must_grow(selection->paths, selection->path_count, sizeof copy);
    selection->paths[selection->path_count++] = copy;
    selection->memory += path.size + 4 * (size_t)ALLOCATION_COST;
}

/* Also notes each chosen path that the entry is within as found. */
static bool is_chosen(selection_t *selection, bytes_t path)
{
    if (!path_is_within(path, selection->top))
        return false;
    for (bool chosen = false;; path = parent_of(path)) {
        wanted_t *wanted = zhashx_lookup(selection->wanted, &path);
        if (wanted)
            chosen = wanted->is_found = true;
        if (path.size <= selection->top.size)
            return chosen;
    }
}

static size_t memory_of(size_t path_size, size_t link_size)
{
    return sizeof(item_t) + path_size + link_size + ALLOCATION_COST;
}

bool selection_offer(selection_t *selection, const record_t *entry)
{
    bytes_t path = path_trim(entry->name);
    if (!is_chosen(selection, path) || !path.size)
        return false;
    item_t *item = must(calloc(1, sizeof *item + path.size + entry->link.size + 2));
    char *behind = (char *)(item + 1);
    const char *stored = bytes_store(&behind, path).data;
    behind++;
    *item = (item_t){
        .path = stored,
        .name = stored + (*stored == '/'),
        .link = bytes_store(&behind, entry->link).data,
        .mode = entry->numbers[RECORD_MODE],
        .uid = entry->numbers[RECORD_UID],
        .gid = entry->numbers[RECORD_GID],
        .size = MIN(MAX(entry->numbers[RECORD_SIZE], 0), ITEM_SIZE_MAX),
        .mtime = entry->numbers[RECORD_MTIME],
        .rdev = entry->numbers[RECORD_RDEV],
        .staged_size = -1,
    };
    selection->items = must_grow(selection->items, selection->count, sizeof(item_t *));
    selection->items[selection->count++] = item;
    selection->memory += memory_of(strlen(item->path), strlen(item->link));
    return true;
}

static void free_item(selection_t *selection, item_t *item)
{
    selection->memory -= memory_of(strlen(item->path), strlen(item->link));
    free(item);
}

void selection_drop_items(selection_t *selection)
{
    SELECTION_FOREACH(item, selection)
        free_item(selection, item);
    free(selection->items);
    selection->items = NULL;
    selection->count = 0;
    for (wanted_t *each = zhashx_first(selection->wanted); each;
         each = zhashx_next(selection->wanted))
        each->is_found = false;
}

static int compare_items(const void *a, const void *b)
{
    bytes_t first = bytes_of((*(item_t *const *)a)->name),
            second = bytes_of((*(item_t *const *)b)->name);
    return path_precedes(second, first) - path_precedes(first, second);
}

/* A client writes its own manifest, so its paths need not be those of any real tree. */
static bool is_impossible(const item_t *item, const item_t *last_leaf)
{
    bytes_t rest = bytes_of(item->name);
    if (last_leaf && path_is_within(rest, bytes_of(last_leaf->name)))
        return true;
    do {
        bytes_t part = bytes_take_until(&rest, '/');
        if (!part.size || bytes_are(part, ".") || bytes_are(part, ".."))
            return true;
    } while (bytes_skip(&rest, "/"));
    return false;
}

static void judge_names(selection_t *selection)
{
    const item_t *last_leaf = NULL;
    SELECTION_FOREACH(item, selection) {
        if (is_impossible(item, last_leaf)) {
            item_judge(item, ITEM_FAILED, "no real file can have this path");
            continue;
        }
        if (S_ISSOCK(item->mode))
            item_judge(item, ITEM_SKIPPED, "a socket cannot be archived");
        if (!S_ISDIR(item->mode))
            last_leaf = item;
    }
}

/* burp gives each later name of a file the first as its link. That one need not have been chosen.
 */
static void tie_hard_links(selection_t *selection)
{
    zhashx_t *stand_ins = must(zhashx_new());
    SELECTION_FOREACH(item, selection) {
        if (!*item->link || S_ISLNK(item->mode) || S_ISDIR(item->mode) || !item_is_archived(item))
            continue;
        const item_t *first =
            selection_find(selection, bytes_of(item->link + (*item->link == '/')));
        bool serves =
            first && !*first->link && !S_ISDIR(first->mode) && compare_items(&first, &item) < 0;
        item->original = serves ? first : zhashx_lookup(stand_ins, item->link);
        if (!item->original)
            zhashx_insert(stand_ins, item->link, item);
    }
    zhashx_destroy(&stand_ins);
}

const char *selection_complete(selection_t *selection)
{
    if (selection->count)
        qsort(selection->items, selection->count, sizeof(item_t *), compare_items);
    judge_names(selection);
    tie_hard_links(selection);
    for (size_t i = 0; i < selection->path_count; i++) {
        bytes_t path = bytes_of(selection->paths[i]);
        if (path.size && !((wanted_t *)zhashx_lookup(selection->wanted, &path))->is_found)
            return path.data;
    }
    return NULL;
}

size_t selection_place(const selection_t *selection, bytes_t name)
{
    size_t low = 0, high = selection->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_precedes(bytes_of(selection->items[middle]->name), name))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

item_t *selection_find(const selection_t *selection, bytes_t name)
{
    size_t place = selection_place(selection, name);
    item_t *item = place < selection->count ? selection->items[place] : NULL;
    return item && bytes_are(name, item->name) ? item : NULL;
}

bool item_has_contents(const item_t *item)
{
    return S_ISREG(item->mode) && !item->original && item_is_archived(item);
}

bool item_may_have_contents(const item_t *item)
{
    return (S_ISREG(item->mode) || S_ISFIFO(item->mode) || S_ISBLK(item->mode)) &&
           !item->original && item_is_archived(item);
}
