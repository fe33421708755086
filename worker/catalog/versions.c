#include "worker/catalog/versions.h"

#include <inttypes.h>

#include "proto/file_type.h"

void version_print(FILE *out, const version_t *version)
{
    static const char *const keys[VERSION_NUMBERS] = {"mode", "uid",   "gid",
                                                      "size", "mtime", "ctime"};
    for (size_t i = 0; i < VERSION_NUMBERS; i++)
        fprintf(out, "%s\"%s\":%" PRId64, i ? "," : "", keys[i], version->numbers[i]);
    if (version->link.size) {
        fputs(",\"link\":", out);
        json_write_string(out, version->link);
    }
}

void version_print_type(FILE *out, const version_t *version)
{
    fprintf(out, ",\"type\":\"%s\"", file_type_of(version->numbers[VERSION_MODE])->name);
}

/* The span's first slot that is asked about, or else one past its last. */
static uint32_t first_asked(const reading_t *reading, const span_t *span)
{
    uint32_t slot = span->first;
    while (slot <= span->last && !reading->numbers[slot])
        slot++;
    return slot;
}

/* A version has several spans if it was away for a while, as on a disk that was not mounted. */
static bool is_first_of_version(const reading_t *reading, const span_t *span)
{
    for (const span_t *other = reading->cursor.entry.spans; other < span; other++)
        if (version_equal(&other->version, &span->version) &&
            first_asked(reading, other) <= other->last)
            return false;
    return first_asked(reading, span) <= span->last;
}

static void print_backups(FILE *out, const reading_t *reading, const span_t *first)
{
    const entry_t *entry = &reading->cursor.entry;
    uint32_t oldest = first_asked(reading, first), newest = oldest;
    fputs(",\"backups\":[", out);
    for (const span_t *span = first; span < entry->spans + entry->count; span++) {
        if (!version_equal(&span->version, &first->version))
            continue;
        for (uint32_t slot = span->first; slot <= span->last; slot++) {
            if (reading->numbers[slot]) {
                fprintf(out, "%s%" PRIu32, slot == oldest ? "" : ",", reading->numbers[slot]);
                newest = slot;
            }
        }
    }
    const backup_key_t *keys = reading->file->summary.backups.keys;
    fprintf(out, "],\"oldest\":%" PRId64 ",\"newest\":%" PRId64, keys[oldest].timestamp,
            keys[newest].timestamp);
}

void versions_print(FILE *out, const reading_t *reading)
{
    const entry_t *entry = &reading->cursor.entry;
    for (const span_t *span = entry->spans; span < entry->spans + entry->count; span++) {
        if (!is_first_of_version(reading, span))
            continue;
        fputs("{\"server\":", out);
        json_write_string(out, bytes_of(reading->server));
        fputs(",\"client\":", out);
        json_write_string(out, bytes_of(reading->burp_client));
        fputs(",\"path\":", out);
        json_write_string(out, path_shown(entry->path));
        version_print_type(out, &span->version);
        putc(',', out);
        version_print(out, &span->version);
        print_backups(out, reading, span);
        fputs("}\n", out);
    }
}
