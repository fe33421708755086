/* diff: a stream of the entries that differ between two backups. */
#include <sys/stat.h>

#include "worker/catalog/versions.h"
#include "worker/methods/inquiry.h"

static bool differ(const version_t *a, const version_t *b, size_t number)
{
    return a->numbers[number] != b->numbers[number];
}

/* Whatever comes or goes in a directory changes its times, and perhaps its size. */
static const char *change_of_directory(const version_t *before, const version_t *after)
{
    bool has_changed =
        differ(before, after, VERSION_MODE) || differ(before, after, VERSION_UID) ||
        differ(before, after, VERSION_GID) ||
        (differ(before, after, VERSION_CTIME) && !differ(before, after, VERSION_MTIME));
    return has_changed ? "attributes" : NULL;
}

/* NULL for none. burp goes by the times alone: a file with a new size and its old mtime is listed
 * with that size, but keeps its old content. */
static const char *change_of(bytes_t path, const version_t *before, const version_t *after)
{
    if (before == after || (before && after && version_equal(before, after)))
        return NULL;
    if (!before || !after)
        return before ? "removed" : "added";
    int64_t type = after->numbers[VERSION_MODE] & S_IFMT;
    if (type != (before->numbers[VERSION_MODE] & S_IFMT))
        return "modified";
    if (type == S_IFDIR)
        return change_of_directory(before, after);
    bool is_saved_anew = differ(before, after, VERSION_MTIME) ||
                         (type == S_IFLNK && !bytes_equal(before->link, after->link)) ||
                         (path_has_drive(path) && differ(before, after, VERSION_CTIME));
    return is_saved_anew ? "modified" : "attributes";
}

static void print_side(FILE *out, const char *key, const version_t *version)
{
    fprintf(out, ",\"%s\":%s", key, version ? "{" : "null");
    if (version) {
        version_print(out, version);
        putc('}', out);
    }
}

static void begin(reading_t *reading)
{
    catalog_file_read(reading->file, reading->file->summary.paths, &reading->cursor);
    tree_seek(&reading->cursor, reading->path, path_precedes);
    reading->lacks_path = reading->path.size;
}

static bool step(reading_t *reading, FILE *out)
{
    const entry_t *entry = &reading->cursor.entry;
    if (!reading->cursor.has_entry || !path_is_within(entry->path, reading->path))
        return false;
    const version_t *before = entry_at(entry, reading->slots[0]);
    const version_t *after = entry_at(entry, reading->slots[1]);
    reading->lacks_path &= !before && !after;
    const char *change = change_of(entry->path, before, after);
    if (change) {
        fputs("{\"path\":", out);
        json_write_string(out, path_shown(entry->path));
        fprintf(out, ",\"change\":\"%s\"", change);
        version_print_type(out, after ? after : before);
        print_side(out, "before", before);
        print_side(out, "after", after);
        fputs("}\n", out);
    }
    return tree_next(&reading->cursor);
}

static void start(request_t *request, nanos_t now)
{
    inquiry_spec_t *spec = inquiry_prepare(request, begin, step);
    const param_t params[] = {
        {"from", &spec->question.backups[0], PARAM_BACKUP, .required = true},
        {"to", &spec->question.backups[1], PARAM_BACKUP, .required = true},
        {"path", &spec->question.text, PARAM_TEXT},
        {"wait", &spec->waits, PARAM_FLAG},
        {0},
    };
    inquiry_start(request, params, now);
}

const handler_t method_diff = INQUIRY_HANDLER(start);
