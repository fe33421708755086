/* du: a stream of the sizes of folders, from the totals that the catalog keeps. */
#include <inttypes.h>
#include <sys/stat.h>

#include "worker/catalog/totals.h"
#include "worker/methods/inquiry.h"

/* In the backup, and in the one that it is compared with. */
typedef struct {
    uint64_t bytes[2], files[2];
    bool exists; /* in either */
} usage_t;

static usage_t usage_of_folder(const reading_t *reading, const entry_t *totals)
{
    usage_t usage = {0};
    for (size_t side = 0; side < 2; side++) {
        const version_t *sums = entry_at(totals, reading->slots[side]);
        usage.exists |= sums != NULL;
        usage.bytes[side] = sums ? (uint64_t)sums->numbers[TOTAL_BYTES] : 0;
        usage.files[side] = sums ? (uint64_t)sums->numbers[TOTAL_FILES] : 0;
    }
    return usage;
}

/* The question's own path need not be a folder. */
static void add_file(usage_t *usage, const reading_t *reading)
{
    tree_cursor_t cursor;
    catalog_file_read(reading->file, reading->file->summary.paths, &cursor);
    const entry_t *entry = tree_find(&cursor, reading->path);
    for (size_t side = 0; entry && side < 2; side++) {
        const version_t *version = entry_at(entry, reading->slots[side]);
        usage->exists |= version != NULL;
        if (version && S_ISREG(version->numbers[VERSION_MODE])) {
            usage->bytes[side] += (uint64_t)version->numbers[VERSION_SIZE];
            usage->files[side]++;
        }
    }
    tree_cursor_close(&cursor);
}

static void print_row(FILE *out, const reading_t *reading, bytes_t path, usage_t usage)
{
    if (!usage.exists)
        return;
    fputs("{\"path\":", out);
    json_write_string(out, path_shown(path));
    fprintf(out, ",\"bytes\":%" PRId64 ",\"files\":%" PRIu64, (int64_t)usage.bytes[0],
            usage.files[0]);
    if (reading->question.backups[1])
        fprintf(out, ",\"growth\":%" PRId64 "}\n", (int64_t)(usage.bytes[0] - usage.bytes[1]));
    else
        fputs(",\"growth\":null}\n", out);
}

static void print_last_row(FILE *out, reading_t *reading, const entry_t *totals)
{
    usage_t usage = totals ? usage_of_folder(reading, totals) : (usage_t){0};
    if (reading->path.size)
        add_file(&usage, reading);
    else
        usage.exists = true;
    reading->lacks_path = !usage.exists;
    print_row(out, reading, reading->path, usage);
}

static bool precedes_contents(bytes_t path, bytes_t folder)
{
    return !path_is_within(path, folder) && path_precedes_in_postorder(path, folder);
}

static void begin(reading_t *reading)
{
    catalog_file_read(reading->file, reading->file->summary.totals, &reading->cursor);
    tree_seek(&reading->cursor, reading->path, precedes_contents);
}

static bool step(reading_t *reading, FILE *out)
{
    const entry_t *entry = &reading->cursor.entry;
    bool is_within = reading->cursor.has_entry && path_is_within(entry->path, reading->path);
    if (!is_within || entry->path.size == reading->path.size) {
        print_last_row(out, reading, is_within ? entry : NULL);
        return false;
    }
    bytes_t folder = reading->path;
    for (int64_t depth = 0; depth < reading->question.depth && folder.size < entry->path.size;
         depth++)
        folder = path_descend(entry->path, folder);
    if (folder.size == entry->path.size) {
        print_row(out, reading, folder, usage_of_folder(reading, entry));
        tree_next(&reading->cursor);
    } else {
        char *copy = must_copy(folder);
        tree_seek(&reading->cursor, (bytes_t){copy, folder.size}, path_precedes_in_postorder);
        free(copy);
    }
    return true;
}

static void start(request_t *request, nanos_t now)
{
    inquiry_spec_t *spec = inquiry_prepare(request, begin, step);
    spec->question.depth = 1;
    const param_t params[] = {
        {"backup", &spec->question.backups[0], PARAM_BACKUP, .required = true},
        {"against", &spec->question.backups[1], PARAM_BACKUP},
        {"path", &spec->question.text, PARAM_TEXT},
        {"depth", &spec->question.depth, PARAM_COUNT},
        {"wait", &spec->waits, PARAM_FLAG},
        {0},
    };
    inquiry_start(request, params, now);
}

const handler_t method_du = INQUIRY_HANDLER(start);
